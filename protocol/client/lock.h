#pragma once

#include <optional>

#include "protocol/client/client.h"

namespace qfs::client {

// One turn at a fair, exclusive lock. Contenders are the sequential children of the lock's path,
// named as Curator's InterProcessMutex names them, and each waits for the one before it. The place
// in the queue survives a lost connection. It must not outlive its client.
//
// A holder cannot be told in time that it was cut off, so it holds a lease instead, which it renews
// through the quorum: it may act until valid_until(), and until then nobody else gains the lock,
// unless someone deletes the holder's node.
class Lock {
 public:
  // Each may be empty, and may destroy the lock.
  struct Handlers {
    std::function<void()> on_waiting;  // Once, if someone is ahead.
    std::function<void()> on_acquired;
    std::function<void()> on_renewed;  // valid_until() has changed.
    // The turn is over, whether or not the lock was held. kOperationTimeout: the lease ran out.
    std::function<void(Error)> on_lost;
  };

  // Joins the queue. Missing parents are created as containers.
  Lock(Client& client, std::string path, Bytes data, Handlers handlers);
  ~Lock() { release({}); }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;

  // Leaves the queue; no handler runs after this. `done` runs once the node is gone, or the
  // session has ended.
  void release(const std::function<void()>& done);

  bool held() const { return acquired_ && active_ && Clock::now() < valid_until_; }
  Clock::time_point valid_until() const { return valid_until_; }
  // Greater for each new holder. A resource that refuses lower ones is safe from a paused holder.
  wire::Zxid fence() const { return fence_; }
  const std::string& node() const { return node_; }

 private:
  template <class Operation, class Then>
  void ask(const Operation& operation, const Then& then);
  void on_error(Error error);
  void on_event(const Event& event);
  void join();
  void survey();
  void take_place(const std::vector<std::string>& names);
  void renew();
  void on_renewal(Clock::time_point sent);
  void lose(Error error);

  Client& client_;
  std::string path_;
  Bytes data_;
  Handlers handlers_;
  std::string prefix_;  // Unique, so that a node whose creation went unanswered can be found.
  std::string node_;
  std::string awaited_;
  wire::Zxid fence_ = 0;
  bool has_waited_ = false;
  bool acquired_ = false;
  bool released_ = false;
  Clock::time_point valid_until_;
  std::shared_ptr<bool> active_ = std::make_shared<bool>();  // Callbacks hold it weakly.
  Client::ListenerId listener_;
  Timer renewal_;
  Timer expiry_;
};

// An election is a lock whose holder leads, as in Curator's LeaderSelector. A candidate's data says
// who it is.
using Election = Lock;

// The data of the leader, or holder, at `path`. kNoNode if there is none.
void find_leader(Client& client, const std::string& path, std::function<void(Result<Node>)> done);

}  // namespace qfs::client
