#pragma once

// Feeds committed entries to the state machine, from memory or from the disk, and checks the result
// against the leader's.

#include <deque>

#include "quorum/replica/snapshots.h"

namespace qfs::replica {

class Applier {
 public:
  Applier(Context& context, Observer& observer, Snapshots& snapshots);

  void apply_committed();
  void apply_slice();  // Asks for another turn if more is committed.
  void replace_state(tree::Tree tree, consensus::Position position);

  const std::deque<wire::Checkpoint>& checkpoints() const { return checkpoints_; }
  void compare_with(wire::Checkpoint leaders);

 private:
  size_t slice_bytes() const;
  void apply_about(size_t bytes);
  void apply(const consensus::Entry& entry);
  void read_from(Index from);
  void warm_memory();
  void note_checkpoint();
  void compare();

  Context& context_;
  Observer& observer_;
  Snapshots& snapshots_;
  bool is_reading_ = false;
  bool is_warming_ = false;
  std::deque<wire::Checkpoint> checkpoints_;
  std::optional<wire::Checkpoint> leaders_;
};

}  // namespace qfs::replica
