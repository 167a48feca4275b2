#pragma once

// What one seed is like. Each draws its own sizes and its own mix of faults, because a fault that
// is always present hides the states that only its absence reaches.

#include "quorum/replica/settings.h"
#include "tests/sim/stage.h"

namespace qfs::sim {

using consensus::MemberId;

inline constexpr MemberId kMostMembers = 7;

struct Plan {
  explicit Plan(Stage& stage);

  replica::Settings settings;  // With the first members as its servers.
  MemberId machines = 0;       // Numbered from 1. Those beyond the first members may join later.
  bool separate_log = false;
  wire::Zxid imported_zxid = 0;  // If not 0, the members start from a snapshot.
  Time link_latency{};
  Time disk_latency{};
  uint64_t disk_stall_odds = 0;
  size_t clients = 0;
  Time think_time{};
  Time fault_interval{};
  Time storm{};  // How long the faults go on.
};

wire::ServerLine server_line(MemberId id, bool observer = false);

}  // namespace qfs::sim
