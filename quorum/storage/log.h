#pragma once

// The log is only ever appended to. A batch whose first entry is already there replaces the log
// from that entry on.

#include <deque>
#include <optional>

#include "quorum/storage/janitor.h"
#include "quorum/storage/manifest.h"
#include "quorum/storage/segment.h"

namespace qfs::storage {

// Where the entries lie. It is built the same way by writing and by recovery.
struct LogMap {
  // Entries from `first` up to the next mark's follow one another from this place on.
  struct Mark {
    consensus::Index first;
    uint64_t segment;
    uint64_t offset;
  };
  // The log can do without the segments before this one, and would then begin after `base`.
  struct Cut {
    uint64_t segment;
    consensus::Position base;
  };

  void begin_segment(uint64_t segment) { cuts.push_back({segment, last}); }
  void add(consensus::Index first, consensus::Position new_last, uint64_t segment, uint64_t offset);

  std::deque<Mark> marks;
  std::deque<Cut> cuts;
  consensus::Position last;
  consensus::Index committed = 0;
  uint64_t end_offset = 0;  // In the open segment.
};

class Log {
 public:
  Log(Disk& disk, Manifest& manifest, Janitor& janitor, size_t segment_bytes, LogMap map)
      : disk_(disk),
        manifest_(manifest),
        janitor_(janitor),
        segment_bytes_(segment_bytes),
        map_(std::move(map)) {}

  Result<> append(std::span<const consensus::Entry> entries, consensus::Index committed);
  Result<std::vector<consensus::Entry>> read(consensus::Index from, size_t max_bytes);
  Result<> restart_after(consensus::Position position);  // Drops every entry.
  Result<> drop_through(consensus::Index index);         // As far as whole segments allow.

 private:
  Result<> make_room(uint64_t bytes);
  uint64_t next_segment_bytes() const;
  Result<> shrink_to(const Extent& extent);

  Disk& disk_;
  Manifest& manifest_;
  Janitor& janitor_;
  const size_t segment_bytes_;
  LogMap map_;
  BatchEncoder encoder_;
  std::unique_ptr<File> open_;
  uint64_t typical_batch_bytes_ = 0;
  bool spare_wanted_ = false;
};

}  // namespace qfs::storage
