#pragma once

// What a replica tells about itself, for four-letter words and metrics.

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "quorum/replica/host.h"

namespace qfs::replica {

enum class Mode : uint8_t { kNotServing, kStandalone, kLeader, kFollower, kObserver, kReadOnly };

std::string_view name_of(Mode mode);  // As in srvr.

struct Latencies {
  // Bucket i counts durations below 2^i microseconds that no earlier bucket counts. The last one
  // counts all the rest.
  std::array<uint64_t, 26> buckets{};
  uint64_t count = 0;
  Time sum{};
  Time min{};
  Time max{};

  void record(Time duration, uint64_t times = 1) {
    const size_t bucket = std::bit_width(static_cast<uint64_t>(duration.count()));
    buckets[std::min(bucket, buckets.size() - 1)] += times;
    min = count == 0 ? duration : std::min(min, duration);
    max = std::max(max, duration);
    count += times;
    sum += duration * static_cast<int64_t>(times);
  }
};

// What `srst` resets.
struct Traffic {
  uint64_t received = 0;
  uint64_t sent = 0;
  Latencies reads;
  Latencies writes;
  int64_t last_proposal_bytes = -1;
  int64_t min_proposal_bytes = -1;
  int64_t max_proposal_bytes = -1;
};

struct Counters {
  Latencies log_syncs;
  uint64_t leader_changes = 0;
  uint64_t snapshots_taken = 0;
  uint64_t snapshots_received = 0;
  uint64_t sessions_expired = 0;
  uint64_t clients_over_limit = 0;
  uint64_t auth_failures = 0;
  uint64_t digest_mismatches = 0;
};

struct FollowerReport {
  MemberId id = consensus::kNobody;
  bool member = false;  // Not so before it has been added, or after it has been removed.
  bool votes = false;
  bool synced = false;
};

// As wchs counts: no child watches, and a connection's watches on one path as one.
struct WatchSummary {
  size_t connections = 0;
  size_t paths = 0;
  size_t watches = 0;
};

struct Report {
  Mode mode = Mode::kNotServing;
  std::string_view waiting_for;  // Why it is not serving.
  MemberId leader = consensus::kNobody;
  consensus::Epoch epoch = 0;
  Time leading_for{};
  size_t voters = 0;
  std::vector<FollowerReport> followers;  // On the leader: those with a link.
  bool disk_full = false;
  size_t clients = 0;
  size_t outstanding_requests = 0;
  size_t watches = 0;
  WatchSummary data_watches;
  size_t local_sessions = 0;  // In read-only mode.
  Traffic traffic;
  Counters counters;
};

// What `crst` resets.
struct ClientTraffic {
  uint64_t received = 0;
  uint64_t sent = 0;
  wire::Op last_op = wire::Op::kCreateSession;
  int32_t last_xid = 0;
  wire::Zxid last_zxid = 0;
  Time last_reply_at{};  // On Host::now()'s clock.
  Time last_latency{};
  Time min_latency{};
  Time max_latency{};
  Time total_latency{};
};

struct ClientReport {
  ClientId id = 0;
  wire::SessionId session = 0;  // 0 during the handshake.
  int32_t timeout_ms = 0;
  size_t queued = 0;
  ClientTraffic traffic;
};

enum class WatchKind : uint8_t { kData, kChild, kPersistent, kRecursive };

struct WatchReport {
  std::string_view path;
  wire::SessionId session = 0;
  WatchKind kind = WatchKind::kData;
};

}  // namespace qfs::replica
