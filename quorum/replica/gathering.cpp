#include "quorum/replica/gathering.h"

#include <algorithm>
#include <functional>

namespace qfs::replica {
namespace {

constexpr size_t kLargestGoal = size_t{1} << 20;  // Beyond it, two syncs cost little more than one.

// Each sync earns 1, which keeps failures out of the 99th percentile. The cost is odd, so that new
// attempts fall on both of two writers that alternate.
constexpr int kCostOfFailure = 199;
constexpr int kGainOfSuccess = kCostOfFailure / 2;
constexpr int kLargestDebt = 2 * kCostOfFailure;

}  // namespace

// The second largest: writers that alternate reach it every other time, and one burst does not.
size_t Gathering::goal() const {
  auto sorted = demands_;
  std::ranges::sort(sorted, std::greater());
  return std::min(sorted[1], kLargestGoal);
}

std::optional<Gathering::Time> Gathering::wait_until(size_t batch_bytes, Time now) {
  const size_t goal = this->goal();
  const bool is_complete = batch_bytes >= goal - goal / 8;
  if (!deadline_) {
    if (batch_bytes == 0 || is_complete || debt_ > kLargestDebt) return std::nullopt;
    // The missing part would save a sync, and the whole batch pays for the wait. Writers that take
    // longer than a sync to come back do better in two groups, of which one is always on the disk.
    const auto missing = static_cast<int64_t>(std::min(goal - batch_bytes, goal / 2));
    const Time worthwhile = sync_time_ * missing / static_cast<int64_t>(goal);
    const Time deadline =
        std::min({now + worthwhile, now + kLongestWait, answered_at_ + sync_time_});
    if (deadline <= now) return std::nullopt;
    deadline_ = deadline;
  }
  const bool is_in_time = now < *deadline_;
  if (is_in_time && !is_complete) return deadline_;
  debt_ += is_in_time ? -kGainOfSuccess : kCostOfFailure;
  if (!is_in_time) demands_ = {};  // A drop in demand costs one failure.
  return deadline_ = std::nullopt;
}

void Gathering::written(size_t demand, Time begun, Time ended) {
  std::shift_right(demands_.begin(), demands_.end(), 1);
  demands_[0] = demand;
  sync_time_ = ended - begun;
  answered_at_ = ended;
  debt_ = std::max(debt_ - 1, 0);
}

}  // namespace qfs::replica
