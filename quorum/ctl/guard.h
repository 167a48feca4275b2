#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace qfs::ctl {

// A process of its own that runs a command, and stops it and all that it has started when a lease
// runs out. So the command stops in time also if this process is killed, suspended or stuck.
class Guard {
 public:
  using Time = std::chrono::steady_clock::time_point;

  struct Lease {
    Time terminate_at = Time::max();  // SIGTERM
    Time kill_at = Time::max();       // SIGKILL
  };

  struct Ending {
    int status = 0;  // As a shell would give it.
    bool was_stopped = false;
  };

  // Forks, so it must come before any thread or connection. The command gets the signal mask
  // `mask`.
  Guard(const std::vector<std::string>& command, const sigset_t& mask);
  // Stops the command if it still runs, and waits for that.
  ~Guard();
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;

  // `variables` are NAME=VALUE.
  void start(Lease lease, const std::vector<std::string>& variables);
  // Has no effect once the command has been told to stop, except to bring the kill forward.
  void renew(Lease lease);
  void signal(int number);

  // Readable once there is an ending.
  int descriptor() const { return channel_; }
  // Nothing as long as any process of the command is left.
  std::optional<Ending> ending();

 private:
  pid_t process_;
  int channel_;
};

}  // namespace qfs::ctl
