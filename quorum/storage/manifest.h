#pragma once

// The file `promises`: a member's promises, and which segments make up its log.

#include "quorum/storage/disk.h"

namespace qfs::storage {

// Segments from `first` up to, but not including, `open` are closed. They lead from `base` to
// `closed_end`. Segment `open` takes the writes; it has not been begun while its size is zero.
struct Extent {
  uint64_t first = 1;
  uint64_t open = 1;
  uint64_t open_bytes = 0;
  consensus::Position base;
  consensus::Position closed_end;

  uint64_t next() const { return open_bytes > 0 ? open + 1 : open; }
  // An empty log after `position`, which uses no number that this one has used.
  Extent emptied_at(consensus::Position position) const {
    return {next(), next(), 0, position, position};
  }
};
BOOST_DESCRIBE_STRUCT(Extent, (), (first, open, open_bytes, base, closed_end))

// It holds two equal copies, overwritten in turn. So a vote needs no free space, a torn write
// leaves the other copy, and damage to one copy cannot bring back an older promise.
class Manifest {
 public:
  static Result<Manifest> create(Disk& disk, const consensus::Promises& promises,
                                 const Extent& extent);
  static Result<Manifest> load(Disk& disk);

  const consensus::Promises& promises() const { return promises_; }
  const Extent& extent() const { return extent_; }

  Result<> store(consensus::Promises promises, Extent extent);

 private:
  Manifest() = default;

  std::unique_ptr<File> file_;
  uint64_t revision_ = 0;
  size_t first_to_write_ = 0;  // Never the only good copy.
  consensus::Promises promises_;
  Extent extent_;
};

}  // namespace qfs::storage
