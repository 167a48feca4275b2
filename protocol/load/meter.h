#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <string>

#include "protocol/load/load.h"

namespace qfs::load {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// Counts durations in buckets that are each under 1% wide.
class Histogram {
 public:
  void add(std::chrono::nanoseconds duration) {
    const auto nanoseconds = static_cast<uint64_t>(std::max<int64_t>(duration.count(), 0));
    const auto shift = std::bit_width(nanoseconds >> (kFineBits + 1));
    ++buckets_[(shift << kFineBits) + (nanoseconds >> shift)];
    ++count_;
    largest_ = std::max(largest_, duration);
  }

  uint64_t count() const { return count_; }
  std::chrono::nanoseconds largest() const { return largest_; }
  // The least duration that `share` of all do not exceed, rounded up to its bucket's end.
  std::chrono::nanoseconds quantile(double share) const;

 private:
  static constexpr int kFineBits = 7;

  std::array<uint64_t, 64 << kFineBits> buckets_{};
  uint64_t count_ = 0;
  std::chrono::nanoseconds largest_{0};
};

// Takes one Measurement: ignores the warm-up, and says when to stop asking.
class Meter {
 public:
  enum class Until : uint8_t {
    kTimeIsUp,  // After the options' warm-up and duration.
    kDone,      // No warm-up and no time limit.
    kSetUp,     // As kDone, but not announced: the work only prepares for a measurement.
  };

  Meter(std::string name, const Options& options, Until until);

  // To be called once a turn of the loop, so that no request reads the clock.
  void tick(Time now);
  bool wants_more() const { return wants_more_; }

  void record(Clock::duration latency) {
    if (measuring_) latencies_.add(latency);
  }
  Measurement finish() const;

 private:
  std::string name_;
  const Options& options_;
  Until until_;
  Time begin_;
  bool measuring_ = false;
  bool wants_more_ = true;
  Histogram latencies_;
};

}  // namespace qfs::load
