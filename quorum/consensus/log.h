#pragma once

// A member's view of its log: the position of every entry, the bytes of the newest ones, and how
// much of it the disk holds.

#include <deque>
#include <map>

#include "quorum/consensus/types.h"

namespace qfs::consensus {

class Log {
 public:
  explicit Log(const Recovered& recovered);

  Position base() const { return base_; }  // The entries after it can be had, from memory or disk.
  Position last() const { return last_; }
  Index durable() const { return durable_; }
  size_t unwritten_bytes() const { return unwritten_bytes_; }
  size_t unwritten_entries() const { return last_.index - std::max(handed_, base_.index); }

  Position position_at(Index index) const;  // From base to last.
  bool holds(Position position) const;
  // The last entry whose epoch and index are both at most the bound's, or zero if the log does not
  // reach back that far. No later one can match a log that has `bound` in it.
  Position last_within(Position bound) const;
  const Entry* cached(Index index) const;

  const Membership& membership_at(Index index) const;
  Index last_membership_index() const { return memberships_.rbegin()->first; }

  void append(Entry entry);
  void truncate_from(Index index);
  // Replaces the whole log, of which only the part up to `committed` stays true meanwhile.
  void restore(const SnapshotInfo& snapshot, Index committed);
  bool is_restoring() const { return durable_ < base_.index; }
  void forget_before(Index index);
  // Drops durable entries from memory: all up to `unneeded`, and more while over `limit` bytes.
  void evict(Index unneeded, size_t limit);

  // One write at a time. begin_write() returns the last index that the disk will then hold.
  bool has_unwritten() const { return snapshot_ || handed_ < last_.index; }
  Index begin_write(Write& write, size_t max_bytes);
  void end_write() { durable_ = handed_; }

 private:
  void note_membership(const Entry& entry);

  Position base_;
  Position last_;
  std::vector<Position> epoch_starts_;
  std::map<Index, Membership> memberships_;  // Never empty.
  std::deque<Entry> cache_;                  // Ends at last_, and has all that is not durable.
  size_t cached_bytes_ = 0;
  size_t unwritten_bytes_ = 0;
  std::optional<SnapshotInfo> snapshot_;  // Restored, and not yet handed to the disk.
  Index handed_;                          // The disk holds this much once its write has ended.
  Index durable_;
};

// What an entry weighs in a cache or a window.
inline constexpr size_t kWeightBesidePayload = 128;
inline size_t weight_of(const Entry& entry) { return entry.payload->size() + kWeightBesidePayload; }

}  // namespace qfs::consensus
