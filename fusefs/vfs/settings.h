#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "protocol/wire/records.h"

namespace qfs::vfs {

using Clock = std::chrono::steady_clock;

struct Settings {
  std::string root = "/";  // The znode that is mounted.
  bool read_only = false;
  std::chrono::milliseconds timeout{20'000};
  size_t cache_bytes = size_t{64} << 20;
  size_t max_request = wire::kDefaultMaxPayload;
};

// One system call on the mount.
struct Call {
  pid_t pid = 0;  // The calling thread, or 0 from another pid namespace.
  // Whether the kernel raises the inotify events for what this call changes.
  bool kernel_announces = true;
  bool in_doubt = false;  // A change has been sent: giving up now leaves its outcome unknown.
  int ended_with = 0;     // The errno, if the call is cancelled.
};

struct Counters {
  uint64_t calls = 0;
  uint64_t timeouts = 0;
  uint64_t requests = 0;
  uint64_t commits = 0;
  uint64_t failed_commits = 0;
  uint64_t resent_commits = 0;
  uint64_t cache_hits = 0;
  uint64_t cache_misses = 0;
  uint64_t cache_bytes = 0;
  uint64_t cache_limit = 0;
  uint64_t cached_nodes = 0;
  uint64_t kernel_inodes = 0;
  uint64_t watch_events = 0;
  uint64_t replayed_events = 0;
  uint64_t connections = 0;
  uint64_t expired_sessions = 0;
  uint64_t locks_granted = 0;
  uint64_t locks_lost = 0;
};
BOOST_DESCRIBE_STRUCT(Counters, (),
                      (calls, timeouts, requests, commits, failed_commits, resent_commits,
                       cache_hits, cache_misses, cache_bytes, cache_limit, cached_nodes,
                       kernel_inodes, watch_events, replayed_events, connections, expired_sessions,
                       locks_granted, locks_lost))

}  // namespace qfs::vfs
