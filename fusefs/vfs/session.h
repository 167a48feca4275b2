#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fusefs/vfs/permissions.h"
#include "fusefs/vfs/settings.h"
#include "fusefs/vfs/task.h"
#include "protocol/client/client.h"

namespace qfs::vfs {

using wire::Error;
using wire::EventType;
using wire::Stat;

int errno_of(Error error);

// What the server said. A Task<Answer<T>> itself fails only if no server will ever answer.
template <class T>
using Answer = client::Result<T>;

template <class T>
[[nodiscard]] Failure require(const Answer<T>& answer) {
  return fail(answer ? 0 : errno_of(answer.error()));
}

template <class T>
bool failed_with(const Answer<T>& answer, Error error) {
  return !answer && answer.error() == error;
}

template <class T>
bool was_lost(const Answer<T>& answer) {
  return failed_with(answer, Error::kConnectionLoss) || failed_with(answer, Error::kSessionExpired);
}

struct Change {
  EventType type;
  std::string path;
};

// The mount's view of its client: awaitable requests, one recursive watch on the mounted subtree,
// and a new session whenever one expires.
class Session {
 public:
  struct Observer {
    std::function<void(const Change&, bool kernel_announces)> on_change;
    std::function<void(client::State)> on_state;  // kConnected comes once ready() returns at once.
  };

  Session(client::Client& client, const Settings& settings, Counters& counters);
  ~Session();
  void observe(Observer observer) { observer_ = std::move(observer); }

  const client::Client& client() const { return client_; }
  wire::SessionId id() const { return client_.session_id(); }
  const Permissions& permissions() const { return permissions_; }

  bool is_ready() const { return ready_; }
  Task<> ready();
  // Since when the mount has been waiting for a server in vain.
  std::optional<Clock::time_point> stalled_since() const;

  // Whether the mount has been cut off for so long that others may hold its locks by now.
  bool may_have_expired() const;

  // These are asked again on each new connection until they are answered.
  Task<Answer<Stat>> exists(std::string path);
  Task<Answer<client::Node>> get_data(std::string path, bool watch = false);
  Task<Answer<client::NodeAcl>> get_acl(std::string path);
  Task<Answer<client::Children>> get_children(std::string path);
  Task<Answer<client::Done>> sync();

  // Deletes an ephemeral, unless the session that made it has ended.
  Task<> delete_own(std::string path, wire::SessionId owner);

  template <class Operation>
  Task<Answer<typename Operation::Reply>> ask(Operation operation) {
    for (;;) {
      if (!ready_) co_await ready();
      auto answer = co_await send(operation);
      if (!was_lost(answer)) co_return std::move(answer);
    }
  }

  // Sends once. `before` runs when the answer arrives, even if the task has been cancelled.
  template <class Operation, class Reply = typename Operation::Reply>
  Task<Answer<Reply>> send(const Operation& operation,
                           std::function<void(const Answer<Reply>&)> before = {}) {
    auto mailbox = std::make_shared<Mailbox<Reply>>();
    count_request();
    client_.submit(operation, [this, mailbox, before = std::move(before)](Answer<Reply> answer) {
      if (before) before(answer);
      count_answer(!was_lost(answer));
      mailbox->answer.emplace(std::move(answer));
      mailbox->filled.wake();
      run_woken();
    });
    return collect(std::move(mailbox));
  }

  // Sends a multi once. If it succeeds, its own watch events are swallowed, and the caller is to
  // publish() what it changed: so the cache can tell this mount's changes from all others.
  Task<Answer<client::MultiResult>> send_change(const client::Multi& multi);
  void publish(const Change& change, bool kernel_announces) const;

 private:
  template <class Reply>
  struct Mailbox {
    std::optional<Answer<Reply>> answer;
    Signal filled;
  };
  struct Expected {
    std::vector<Change> changes;  // The path of a sequential node lacks its number.
    size_t matched = 0;
    bool awaited = true;
  };

  template <class Reply>
  static Task<Answer<Reply>> collect(std::shared_ptr<Mailbox<Reply>> mailbox) {
    co_await mailbox->filled.next();
    co_return std::move(*mailbox->answer);
  }

  Task<> greet();
  void on_state(client::State state);
  void on_event(const client::Event& event);
  bool hold(const Change& change);
  void release_held();
  void count_request();
  void count_answer(bool from_server);

  client::Client& client_;
  const Settings& settings_;
  Counters& counters_;
  Permissions permissions_;
  Observer observer_;
  client::Client::ListenerId listener_;

  bool ready_ = false;
  bool server_knows_who_am_i_ = true;
  Signal state_changed_;
  size_t unanswered_ = 0;
  Clock::time_point waiting_since_ = Clock::now();
  std::deque<std::shared_ptr<Expected>> expected_;
  std::vector<Change> held_;
  Task<> greeting_;
};

// The watch events that a multi causes.
std::vector<Change> changes_of(const client::Multi& multi);

}  // namespace qfs::vfs
