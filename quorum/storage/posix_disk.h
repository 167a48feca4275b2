#pragma once

// Real directories.

#include <filesystem>
#include <memory>

#include "quorum/storage/disk.h"

namespace qfs::storage {

enum class Access : uint8_t {
  kWrite,  // Creates the directory, mode 0700, and locks it against everyone else.
  kRead,   // Changes nothing, and locks it against writers.
};

// A member's dataDir and dataLogDir, which are one object if they are one directory. The locks last
// as long as the objects.
struct Directories {
  std::shared_ptr<Disk> data;
  std::shared_ptr<Disk> log;
};

// An empty `log` stands for `data`.
Result<Directories> open_directories(const std::filesystem::path& data,
                                     const std::filesystem::path& log, Access access);

// Reads a snapshot file that may lie anywhere, such as a backup.
Result<consensus::SnapshotInfo> read_snapshot_file(const std::filesystem::path& file,
                                                   const ChunkSink& sink);

}  // namespace qfs::storage
