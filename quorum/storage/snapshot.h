#pragma once

// A snapshot file: an envelope with its SnapshotInfo, compressed chunks, an empty chunk, and a
// checksum of all that.

#include "quorum/storage/disk.h"

struct ZSTD_CCtx_s;

namespace qfs::storage {

inline constexpr size_t kMaxChunkBytes = size_t{1} << 30;

// Writes a file from its start. It never lets so much pile up in memory that writing it out would
// hold up a sync of the log.
class Appender {
 public:
  explicit Appender(std::unique_ptr<File> file) : file_(std::move(file)) {}

  File& file() { return *file_; }
  Result<> append(std::string_view bytes);  // After kNoSpace, nothing counts as appended.

 private:
  std::unique_ptr<File> file_;
  uint64_t size_ = 0;
  uint64_t written_back_ = 0;
};

class SnapshotEncoder {
 public:
  SnapshotEncoder(std::unique_ptr<File> file, const consensus::SnapshotInfo& info);

  Result<> add(std::string_view chunk);
  Result<> finish();

 private:
  Result<> add_frame(std::string_view chunk);

  Appender out_;
  std::string header_;  // Until it has been written.
  std::string frame_;
  uint32_t checksum_ = 0;
  std::shared_ptr<ZSTD_CCtx_s> compressor_;
};

Result<consensus::SnapshotInfo> read_snapshot(File& file, std::string_view path,
                                              const ChunkSink& sink);

// If it is read in order, the last piece is given only if the whole file is sound.
std::unique_ptr<SnapshotSource> make_snapshot_source(std::unique_ptr<File> file, std::string path);

}  // namespace qfs::storage
