#pragma once

// Moving between Apache ZooKeeper's files and a tree's state.

#include <memory>

#include "quorum/offline/job.h"
#include "quorum/tree/state.h"

namespace qfs::offline {

struct ImportOptions {
  bool without_logs = false;  // It is right that there is no transaction log.
  bool force = false;         // Signs of lost transactions become notes.
};

struct Imported {
  std::unique_ptr<tree::State> state;  // In an epoch that ZooKeeper has not used.
  std::filesystem::path snapshot;      // Empty if there was none.
  uint64_t transactions = 0;           // Replayed after it.
  wire::Zxid last_zxid = 0;
  bool digest_checked = false;
};

// Reads a stopped ZooKeeper's directories, and changes nothing.
Result<Imported> read_zookeeper(const Location& from, const ImportOptions& options, Job& job);

// Makes `data_dir`/version-2, from which ZooKeeper 3.4 or later starts.
Result<> write_zookeeper(const std::filesystem::path& data_dir, const tree::State& state, Job& job);

}  // namespace qfs::offline
