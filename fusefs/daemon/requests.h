#pragma once

#include <list>

#include "fusefs/daemon/libfuse.h"
#include "fusefs/vfs/core.h"

namespace qfs::daemon {

// What, beside its answer, ends a request's wait.
enum class Patience : uint8_t {
  kNormal,  // `timeout` without a server, or a signal once the call has proved slow.
  kClose,   // A signal. `timeout` only for a process that is exiting, and so takes no signal.
  kLock,    // `timeout` without a server, or a signal at once.
  kStream,  // A signal at once.
};

struct Request : vfs::Waiter {
  void resume() override;

  fuse_req_t fuse = nullptr;
  fuse_ino_t inode = 0;
  vfs::Call call;
  Patience patience = Patience::kNormal;
  vfs::Clock::time_point started;
  bool interrupted = false;
  class Requests* owner = nullptr;
  std::list<Request>::iterator self;
  vfs::Task<> task;  // Replies if it succeeds. Its error is replied for it.
};

// The requests that have not been answered yet.
class Requests {
 public:
  explicit Requests(vfs::Core& core) : core_(core) {}

  Request& add(fuse_req_t fuse, fuse_ino_t inode, Patience patience);
  void run(Request& request, vfs::Task<> task);
  void finish(Request& request, int error);

  // Ends the waits that should end. Also to be called after an interrupt.
  void check();
  bool has_new_interrupt() const { return new_interrupt_; }
  void fail_all(int error);

 private:
  int reason_to_end(const Request& request, vfs::Clock::time_point now);
  bool has_timed_out(const Request& request, vfs::Clock::time_point now) const;
  bool queued_behind_timeout(const Request& request) const;

  vfs::Core& core_;
  std::list<Request> waiting_;
  bool new_interrupt_ = false;
  struct {
    fuse_ino_t inode = 0;
    pid_t pid = 0;
    vfs::Clock::time_point when;
  } last_timeout_;
};

}  // namespace qfs::daemon
