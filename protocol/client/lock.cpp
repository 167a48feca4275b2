#include "protocol/client/lock.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "protocol/client/paths.h"
#include "protocol/wire/path.h"

namespace qfs::client {
namespace {

constexpr size_t kSequenceDigits = 10;
constexpr int kRenewalsPerTimeout = 10;

std::string unique_prefix() {
  std::random_device random;
  return fmt::format("_c_{:08x}-{:04x}-{:04x}-{:04x}-{:04x}{:08x}-lock-", random(), random() >> 16,
                     random() >> 16, random() >> 16, random() >> 16, random());
}

std::string_view sequence_of(std::string_view name) {
  return name.substr(name.size() - kSequenceDigits);
}

// The sequential names, first in line first.
std::vector<std::string> queue_of(std::vector<std::string> names) {
  std::erase_if(names, [](const std::string& name) {
    return name.size() < kSequenceDigits ||
           sequence_of(name).find_first_not_of("0123456789") != std::string::npos;
  });
  std::ranges::sort(names, {}, [](const std::string& name) { return sequence_of(name); });
  return names;
}

// Deletes the children of `path` that start with `prefix`.
void withdraw(Client& client, const std::string& path, const std::string& prefix,
              const std::function<void()>& done) {
  const auto then = [=, &client](Error error) {
    if (error == Error::kConnectionLoss) return withdraw(client, path, prefix, done);
    if (done) done();
  };
  // A create from an earlier connection may not have reached this server yet.
  client.submit(Sync{path}, {});
  client.submit(GetChildren{path}, [=, &client](const Result<Children>& children) {
    if (!children) return then(children.error());
    for (const std::string& name : children->names) {
      if (name.starts_with(prefix)) client.submit(Delete{wire::child_path(path, name)}, {});
    }
    client.submit(Ping{}, [=](Result<Done> reply) { then(reply ? Error::kOk : reply.error()); });
  });
}

// Through a copy, because the handler may destroy the original.
template <class... Values>
void notify(const std::function<void(Values...)>& handler, Values... values) {
  if (const auto copy = handler) copy(values...);
}

}  // namespace

Lock::Lock(Client& client, std::string path, Bytes data, Handlers handlers)
    : client_(client),
      path_(std::move(path)),
      data_(std::move(data)),
      handlers_(std::move(handlers)),
      prefix_(unique_prefix()),
      listener_(client.listen({[this](State state) {
                                 if (state == State::kAuthFailed) return lose(Error::kAuthFailed);
                                 if (state >= State::kExpired) lose(Error::kSessionExpired);
                               },
                               [this](const Event& event) { on_event(event); }})),
      renewal_(client.loop()),
      expiry_(client.loop()) {
  join();
}

// One request is under way at a time. After a lost connection, the step is not repeated blindly.
template <class Operation, class Then>
void Lock::ask(const Operation& operation, const Then& then) {
  client_.submit(operation, [this, then, active = std::weak_ptr(active_)](const auto& reply) {
    if (active.expired()) return;
    reply || reply.error() == Error::kNoNode ? then(reply) : on_error(reply.error());
  });
}

void Lock::on_error(Error error) {
  if (error != Error::kConnectionLoss && error != Error::kThrottled) return lose(error);
  if (acquired_) return renew();
  renewal_.cancel();
  ask(Sync{path_}, [this](const auto&) { survey(); });
}

void Lock::on_event(const Event& event) {
  if (acquired_ && event.path == node_ && event.type == wire::EventType::kDeleted) {
    lose(Error::kNoNode);
  } else if (event.path == awaited_) {
    awaited_.clear();
    survey();
  }
}

void Lock::join() {
  const Create create{wire::child_path(path_, prefix_), data_, CreateMode::kEphemeralSequential};
  ask(create, [this](const Result<Created>& created) {
    if (created) return survey();
    create_path(client_, path_, CreateMode::kContainer,
                [this, active = std::weak_ptr(active_)](Error error) {
                  if (!active.expired()) error == Error::kOk ? join() : on_error(error);
                });
  });
}

void Lock::survey() {
  ask(GetChildren{path_}, [this](const Result<Children>& children) {
    children ? take_place(queue_of(children->names)) : join();
  });
}

void Lock::take_place(const std::vector<std::string>& names) {
  const auto own = std::ranges::find_if(
      names, [&](const std::string& name) { return name.starts_with(prefix_); });
  if (own == names.end()) return join();
  node_ = wire::child_path(path_, *own);
  if (own == names.begin()) {
    return ask(GetData{node_, true}, [this](const Result<Node>& node) {
      if (!node) return survey();
      fence_ = node->stat.czxid;
      renew();
    });
  }
  const std::string ahead = wire::child_path(path_, *std::prev(own));
  ask(GetData{ahead, true}, [this, ahead](const Result<Node>& node) {
    if (!node) return survey();
    awaited_ = ahead;
    if (!std::exchange(has_waited_, true)) notify(handlers_.on_waiting);
  });
}

// A write, because a server that has lost its quorum goes on answering pings and reads for a while.
void Lock::renew() {
  const auto sent = Clock::now();
  // A silent server must be left while the lease still leaves time to reach another.
  renewal_.set(sent + client_.session_timeout() / 4, [this] { client_.reconnect(); });
  ask(Multi{{Check{node_}}}, [this, sent](const Result<MultiResult>& result) {
    const Error error = result ? result->error : result.error();
    if (error == Error::kOk) return on_renewal(sent);
    if (error != Error::kNoNode || acquired_) return lose(error);
    renewal_.cancel();
    survey();
  });
}

void Lock::on_renewal(Clock::time_point sent) {
  const auto timeout = client_.session_timeout();
  // Apache's followers report a session's activity up to half a tick late, and the shortest
  // timeout is two ticks.
  const auto lease = timeout * 3 / 4;
  // A first lease that is half gone on arrival is no basis for starting work.
  if (!acquired_ && Clock::now() > sent + lease / 2) return renew();
  valid_until_ = sent + lease;
  expiry_.set(valid_until_, [this] { lose(Error::kOperationTimeout); });
  renewal_.set(sent + timeout / kRenewalsPerTimeout, [this] { renew(); });
  notify(std::exchange(acquired_, true) ? handlers_.on_renewed : handlers_.on_acquired);
}

// The node stays until release(), so that the holder can stop its work first.
void Lock::lose(Error error) {
  active_.reset();
  client_.unlisten(listener_);
  renewal_.cancel();
  expiry_.cancel();
  notify(std::exchange(handlers_, {}).on_lost, error);
}

void Lock::release(const std::function<void()>& done) {
  handlers_ = {};
  lose(Error::kOk);
  if (!std::exchange(released_, true) || done) withdraw(client_, path_, prefix_, done);
}

void find_leader(Client& client, const std::string& path, std::function<void(Result<Node>)> done) {
  client.submit(GetChildren{path}, [&client, path, done = std::move(done)](Result<Children> found) {
    if (!found) return done(std::unexpected(found.error()));
    const std::vector<std::string> queue = queue_of(std::move(found->names));
    if (queue.empty()) return done(std::unexpected(Error::kNoNode));
    // Taking the result by value draws a false maybe-uninitialized from GCC.
    client.submit(GetData{wire::child_path(path, queue.front())},
                  [=, &client](Result<Node>&& node) {
                    if (node.error_or(Error::kOk) == Error::kNoNode)
                      return find_leader(client, path, done);
                    done(std::move(node));
                  });
  });
}

}  // namespace qfs::client
