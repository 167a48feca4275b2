#pragma once

#include <list>
#include <memory>
#include <string>

#include "fusefs/vfs/files.h"

namespace qfs::vfs {

// One place in a lock's queue: an ephemeral, sequential child of the queue's znode.
struct Lock {
  enum class State : uint8_t { kWaiting, kHeld, kLeaving, kGone };

  bool is_held() const { return state == State::kHeld; }

  std::string name;  // For people.
  std::string queue;
  bool in_home = false;  // The queue is a container in /.quorumfs, and not the user's directory.
  wire::AclList acl;
  bool shared = false;
  bool waits = true;

  State state = State::kWaiting;
  int error = 0;
  bool released = false;
  bool closed = false;  // Its descriptors are.
  bool lost = false;
  bool alone = true;
  std::string unique;  // Finds our child again if the reply to its creation is lost.
  std::string path;
  wire::SessionId session = 0;
  wire::Zxid fence = 0;
  std::string blocker;  // The child whose deletion is awaited; cleared to look again.
  bool blocker_is_watched = true;
  Signal changed;
};

// flock across the ensemble. Each waiter watches only the one that it waits for.
class Locks {
 public:
  Locks(Core& core, Drafts& drafts, Files& files) : core_(core), drafts_(drafts), files_(files) {}

  Task<> flock(Call& call, HandlePtr handle, int operation);
  void on_closed(Handle& handle);

  void on_change(const Change& change);
  void on_state(client::State state);
  void tick();

 private:
  using LockPtr = std::shared_ptr<Lock>;

  Task<LockPtr> prepare(HandlePtr handle, int operation);
  Task<> refresh(Call& call, HandlePtr handle);
  Task<> unlock(Call& call, HandlePtr handle);
  Task<> serve(LockPtr lock);
  Task<> acquire(Lock& lock);
  Task<std::vector<std::string>> enqueue(Lock& lock);
  Task<> leave(Lock& lock);
  void lose(Lock& lock, std::string_view why);

  Core& core_;
  Drafts& drafts_;
  Files& files_;
  std::list<LockPtr> locks_;
  Background background_;
};

}  // namespace qfs::vfs
