#pragma once

// Decides how long an idle disk waits for more to write. A write that just misses a sync waits for
// two, and writers that are answered in turn keep missing each other: a lock's last holder queues
// again a round trip before the next one releases it. So a batch waits until it is about as large
// as recent demand, for no longer than that would save, and only as long as that mostly works.

#include <array>
#include <chrono>
#include <cstddef>
#include <optional>

#include "quorum/consensus/types.h"

namespace qfs::replica {

class Gathering {
 public:
  using Time = consensus::Time;

  static constexpr Time kLongestWait = std::chrono::milliseconds(5);

  // Asked in each turn while the disk is idle. Nothing means that the batch is to go now.
  std::optional<Time> wait_until(size_t batch_bytes, Time now);
  // `demand` is the bytes of that write, and of all that queued behind it.
  void written(size_t demand, Time begun, Time ended);
  // Writers are answered at a commit, which may be long after this member's own sync.
  void committed(Time now) { answered_at_ = now; }

 private:
  size_t goal() const;

  std::array<size_t, 4> demands_{};  // The newest first.
  Time sync_time_{};
  Time answered_at_{};
  std::optional<Time> deadline_;
  int debt_ = 0;  // Of waits that failed.
};

}  // namespace qfs::replica
