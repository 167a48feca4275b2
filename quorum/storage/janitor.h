#pragma once

// Keeps slow file work off the log lane: it has the next segments ready, and removes old files.

#include <atomic>
#include <deque>
#include <mutex>

#include "quorum/storage/disk.h"

namespace qfs::storage {

// Spare segments bear their final names, which follow the open segment's without a gap.
class Janitor {
 public:
  Janitor(Disk& data, Disk& log, size_t segment_bytes, uint64_t next_segment)
      : data_(data),
        log_(log),
        segment_bytes_(segment_bytes),
        next_(next_segment),
        spares_end_(next_segment) {}

  // The log lane.

  // The next segment, durably named and of `least` bytes or more. It is made now if none is ready.
  Result<std::unique_ptr<File>> take_segment(uint64_t number, uint64_t least, uint64_t preferred);
  // Written space syncs faster than space that is only reserved, but filling it costs bandwidth.
  void want_spare(uint64_t bytes, bool filled);
  void retire_segment(uint64_t number);

  // Any thread.
  void discard(std::string name);  // In the data directory.
  bool has_work() const { return has_work_; }

  // The background lane.
  Result<> step();

 private:
  struct Wish {
    uint64_t bytes = 0;
    bool filled = false;
  };

  Result<> work();
  Result<> recycle(uint64_t number);
  Result<> prepare(Wish wish);
  Result<> add_spare(const std::string& name);

  Disk& data_;
  Disk& log_;
  const size_t segment_bytes_;
  std::atomic<bool> has_work_ = false;

  std::mutex names_mutex_;  // Held while a segment gets its name.
  uint64_t next_;
  uint64_t spares_end_;  // The spares are numbered from `next_` up to, but not including, this.

  std::mutex queue_mutex_;  // Never held while waiting for the disk.
  std::deque<uint64_t> retired_;
  std::deque<std::string> discarded_;
  Wish wish_;

  std::unique_ptr<File> preparing_;
  uint64_t filled_bytes_ = 0;
};

}  // namespace qfs::storage
