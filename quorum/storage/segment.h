#pragma once

// A log segment is a row of batches, one for each write. A batch begins on a sector of its own, so
// no write touches what an earlier one made durable. Each sector ends in a stamp: its segment, the
// sector where its batch begins, and a checksum. That tells the sectors of a torn write, which are
// missing, from damaged ones, which are there and wrong.

#include <optional>
#include <span>

#include "quorum/storage/direct_buffer.h"
#include "quorum/storage/disk.h"

namespace qfs::storage {

struct Batch {
  struct Item {
    consensus::Position position;
    consensus::EntryKind kind = consensus::EntryKind::kData;
    std::string_view payload;

    consensus::Entry copy() const {
      return {position, kind, std::make_shared<const std::string>(payload)};
    }
  };

  consensus::Position previous;  // The log's last entry before this write.
  consensus::Index committed = 0;
  std::vector<Item> items;
};

class BatchEncoder {
 public:
  static uint64_t bytes_for(std::span<const consensus::Entry> entries);

  // For File::overwrite(). Valid until the next call.
  std::string_view encode(uint64_t segment, uint64_t offset, consensus::Position previous,
                          consensus::Index committed, std::span<const consensus::Entry> entries);

 private:
  void put(std::string_view bytes);

  DirectBuffer buffer_;
  size_t used_ = 0;
};

class BatchReader {
 public:
  BatchReader(File& file, std::string path, uint64_t segment, uint64_t offset)
      : file_(file), path_(std::move(path)), segment_(segment), offset_(offset) {}

  uint64_t offset() const { return offset_; }  // Of the next batch.

  // Null if no whole batch comes next. Valid until the next call.
  Result<const Batch*> next();

  // Once next() has given null: how many bytes from offset() on are the remains of one torn write.
  // Fails if the rest of the file holds anything that no crash leaves behind.
  Result<uint64_t> measure_torn_tail();

 private:
  Result<const char*> sector_at(uint64_t offset);  // Null past the end.
  Result<> parse_body();

  File& file_;
  std::string path_;
  uint64_t segment_;
  uint64_t offset_;
  std::string window_;
  uint64_t window_offset_ = 0;
  std::string body_;
  Batch batch_;
};

// Fills whole sectors with zeros, durably.
Result<> erase_sectors(File& file, uint64_t offset, uint64_t bytes);

}  // namespace qfs::storage
