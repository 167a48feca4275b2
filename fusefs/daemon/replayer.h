#pragma once

#include <sys/types.h>

#include <string>

#include "fusefs/vfs/kernel.h"

namespace qfs::daemon {

// FUSE cannot raise inotify events, but system calls on the mount do. This child process makes
// them, and the handlers answer it without touching the ensemble.
//
// It is a process without /dev/fuse, as a thread that waited for its own mount would keep a killed
// daemon from ever exiting. So it must be made before the mount, and before any thread.
class Replayer {
 public:
  explicit Replayer(const std::string& mountpoint);
  ~Replayer();
  Replayer(const Replayer&) = delete;
  Replayer& operator=(const Replayer&) = delete;

  pid_t pid() const { return pid_; }  // Negative if it could not be started.
  // Becomes readable when a replay is done.
  int descriptor() const { return socket_; }

  void start(const vfs::Replay& replay, dev_t device) const;
  enum class Status : uint8_t { kBusy, kDone, kDead };
  Status status() const;

 private:
  pid_t pid_ = -1;
  int socket_ = -1;
};

// The device of the file system at a path, without a request to it. Zero on failure.
dev_t device_at(int directory, const char* path);

}  // namespace qfs::daemon
