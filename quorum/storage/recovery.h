#pragma once

// From whatever a crash or damage has left to a state that can be written to. The decisions are
// listed in docs/disk-format.md.

#include "quorum/storage/log.h"

namespace qfs::storage {

enum class Remedy : uint8_t {
  kInspect,  // Change nothing.
  kHeal,     // Clear up after a crash, but refuse damage.
  kRepair,   // Also set damage aside.
};

struct Recovery {
  Manifest manifest;
  LogMap map;
  std::vector<consensus::Index> snapshots;  // Oldest first.
  consensus::Recovered recovered;
  std::vector<std::string> notes;
};

Result<Recovery> recover(Disk& data, Disk& log, Remedy remedy,
                         const std::function<ChunkSink()>& new_sink);

// Whether the directories hold anything that a member has relied on.
Result<bool> holds_member(Disk& data, Disk& log);

}  // namespace qfs::storage
