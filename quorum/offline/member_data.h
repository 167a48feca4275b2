#pragma once

// Reading and making QuorumFS's own data directories.

#include <optional>

#include "quorum/offline/job.h"
#include "quorum/tree/state.h"

namespace qfs::offline {

struct MemberData {
  // With the whole log applied: its tail may hold writes that were acknowledged.
  tree::Tree tree;
  consensus::Position last;
  consensus::SnapshotInfo snapshot;
  consensus::Membership membership;             // The latest.
  std::optional<consensus::Promises> promises;  // A backup has none.
};

// Reads a stopped member's directories or a backup file, checks all of it, and changes nothing.
Result<MemberData> read_member(const Location& from, Job& job);

// Makes a member of a new ensemble. Members made from the same state belong together, and refuse
// all others.
Result<> create_member(const Location& to, tree::State& state, Job& job);

// Readies a state that may lack the latest writes to be served again: no session can be resumed,
// and the zxid lies beyond any that a client has seen, `seen` included.
Result<> break_with_past(tree::State& state, wire::Zxid seen);

// The first zxid of the epoch that lies `count` after that of `zxid`.
Result<wire::Zxid> epochs_after(wire::Zxid zxid, int64_t count);

}  // namespace qfs::offline
