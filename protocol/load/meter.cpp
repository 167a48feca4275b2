#include "protocol/load/meter.h"

#include <cmath>
#include <utility>

namespace qfs::load {

std::chrono::nanoseconds Histogram::quantile(double share) const {
  const auto wanted = static_cast<uint64_t>(std::ceil(share * static_cast<double>(count_)));
  uint64_t seen = 0;
  for (uint64_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    seen += buckets_[bucket];
    if (seen < wanted) continue;
    const uint64_t shift = std::max<uint64_t>(bucket >> kFineBits, 1) - 1;
    const uint64_t end = ((bucket - (shift << kFineBits) + 1) << shift) - 1;
    return std::min(largest_, std::chrono::nanoseconds(end));
  }
  return largest_;
}

Meter::Meter(std::string name, const Options& options, Until until)
    : name_(std::move(name)), options_(options), until_(until), begin_(Clock::now()) {
  const Time now = begin_;
  if (until == Until::kTimeIsUp) begin_ += duration_cast<Clock::duration>(options.warm_up);
  tick(now);
}

void Meter::tick(Time now) {
  if (!measuring_ && now >= begin_) {
    measuring_ = true;
    begin_ = now;
    if (options_.on_measuring && until_ != Until::kSetUp) options_.on_measuring();
  }
  const bool time_is_up = until_ == Until::kTimeIsUp && now - begin_ >= options_.duration;
  if (time_is_up || (options_.stop != nullptr && *options_.stop)) wants_more_ = false;
}

Measurement Meter::finish() const {
  return {.name = name_,
          .operations = latencies_.count(),
          .elapsed = measuring_ ? Clock::now() - begin_ : Clock::duration(0),
          .median = latencies_.quantile(0.5),
          .p99 = latencies_.quantile(0.99),
          .slowest = latencies_.largest()};
}

}  // namespace qfs::load
