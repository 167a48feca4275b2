#include "quorum/storage/snapshot.h"

#include <zstd.h>

#include <algorithm>

#include "protocol/wire/check.h"
#include "protocol/wire/codec.h"
#include "quorum/storage/format.h"

namespace qfs::storage {
namespace {

constexpr std::string_view kSnapshotMagic = "QFS-SNAP";
constexpr int kCompressionLevel = -1;
constexpr size_t kWordBytes = sizeof(uint32_t);
constexpr size_t kFrameHeadBytes = 2 * kWordBytes;
constexpr uint64_t kWriteBackBytes = uint64_t{512} << 10;

class FileSource final : public SnapshotSource {
 public:
  FileSource(std::unique_ptr<File> file, std::string path)
      : file_(std::move(file)), path_(std::move(path)), size_(file_->size()) {}

  uint64_t size() const override { return size_; }

  Result<std::string> read(uint64_t offset, size_t max_bytes) override {
    offset = std::min(offset, size_);
    std::string bytes;
    QFS_TRY(read_exactly(*file_, path_, offset, std::min(max_bytes, size_ - offset), bytes));
    QFS_TRY(check(offset, bytes));
    return bytes;
  }

 private:
  Result<> check(uint64_t offset, std::string_view bytes) {
    const uint64_t covered = size_ - std::min(size_, kWordBytes);
    if (offset <= checked_ && checked_ < offset + bytes.size()) {
      const std::string_view fresh = bytes.substr(checked_ - offset, covered - checked_);
      checksum_ = crc32c(fresh, checksum_);
      checked_ += fresh.size();
    }
    if (checked_ < covered) return {};
    std::string word;
    QFS_TRY(read_exactly(*file_, path_, covered, kWordBytes, word));
    if (wire::load<uint32_t>(word.data()) == checksum_) return {};
    return damage_at(path_, covered, "wrong checksum of the whole file");
  }

  std::unique_ptr<File> file_;
  std::string path_;
  uint64_t size_;
  uint64_t checked_ = 0;
  uint32_t checksum_ = 0;
};

class ChunkReader {
 public:
  ChunkReader(File& file, std::string_view path, uint64_t offset, uint32_t checksum)
      : file_(file), path_(path), offset_(offset), checksum_(checksum) {}

  Result<> read_all(const ChunkSink& sink) {
    do {
      const uint64_t start = offset_;
      QFS_TRY(read_chunk());
      if (chunk_.empty()) QFS_TRY(check_end());
      if (!sink(chunk_)) return damage_at(path_, start, "its contents make no sense");
    } while (!chunk_.empty());
    return {};
  }

 private:
  Result<> read_chunk() {
    QFS_TRY(read_exactly(file_, path_, offset_, kFrameHeadBytes, frame_));
    const size_t plain = wire::load<uint32_t>(frame_.data());
    const size_t packed = wire::load<uint32_t>(&frame_[kWordBytes]);
    if (plain > kMaxChunkBytes || packed > ZSTD_compressBound(plain)) {
      return damage_at(path_, offset_, "a chunk has an impossible size");
    }
    const size_t end = kFrameHeadBytes + packed;
    QFS_TRY(read_exactly(file_, path_, offset_, end + kWordBytes, frame_));
    if (crc32c({frame_.data(), end}) != wire::load<uint32_t>(&frame_[end])) {
      return damage_at(path_, offset_, "wrong checksum");
    }
    // No block of zstd is smaller than its three-byte head.
    const bool possible = plain <= packed / 3 * ZSTD_BLOCKSIZE_MAX;
    if (possible) chunk_.resize(plain);
    if (!possible || ZSTD_decompressDCtx(decompressor_.get(), chunk_.data(), plain,
                                         &frame_[kFrameHeadBytes], packed) != plain) {
      return damage_at(path_, offset_, "a chunk cannot be decompressed");
    }
    checksum_ = crc32c(frame_, checksum_);
    offset_ += frame_.size();
    return {};
  }

  Result<> check_end() {
    QFS_TRY(read_exactly(file_, path_, offset_, kWordBytes, frame_));
    if (wire::load<uint32_t>(frame_.data()) != checksum_) {
      return damage_at(path_, offset_, "wrong checksum of the whole file");
    }
    if (offset_ + kWordBytes == file_.size()) return {};
    return damage_at(path_, offset_ + kWordBytes, "bytes follow the snapshot's end");
  }

  File& file_;
  std::string_view path_;
  uint64_t offset_;
  uint32_t checksum_;
  std::string frame_;
  std::string chunk_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decompressor_{ZSTD_createDCtx(),
                                                                     &ZSTD_freeDCtx};
};

}  // namespace

Result<> Appender::append(std::string_view bytes) {
  QFS_TRY(file_->write(size_, bytes));
  size_ += bytes.size();
  if (size_ - written_back_ < kWriteBackBytes) return {};
  written_back_ = size_;
  return file_->write_back();
}

SnapshotEncoder::SnapshotEncoder(std::unique_ptr<File> file, const consensus::SnapshotInfo& info)
    : out_(std::move(file)), compressor_(ZSTD_createCCtx(), &ZSTD_freeCCtx) {
  wire::Buffer body;
  wire::Writer(body).write(info);
  header_ = seal(kSnapshotMagic, body.view());
}

Result<> SnapshotEncoder::add(std::string_view chunk) {
  QFS_CHECK(chunk.size() <= kMaxChunkBytes);
  return chunk.empty() ? Result<>() : add_frame(chunk);
}

Result<> SnapshotEncoder::finish() {
  QFS_TRY(add_frame({}));
  return out_.file().sync();
}

// One append does all, so that a call that has met a full disk can be made again.
Result<> SnapshotEncoder::add_frame(std::string_view chunk) {
  const size_t room = ZSTD_compressBound(chunk.size());
  frame_.resize(std::max(frame_.size(), header_.size() + kFrameHeadBytes + room + 2 * kWordBytes));
  char* const head = std::ranges::copy(header_, frame_.data()).out;
  const size_t packed = ZSTD_compressCCtx(compressor_.get(), head + kFrameHeadBytes, room,
                                          chunk.data(), chunk.size(), kCompressionLevel);
  QFS_CHECK(!ZSTD_isError(packed));
  char* end = wire::store(head, static_cast<uint32_t>(chunk.size()));
  end = wire::store(end, static_cast<uint32_t>(packed)) + packed;
  end = wire::store(end, crc32c({head, end}));
  const uint32_t checksum = crc32c({frame_.data(), end}, checksum_);
  if (chunk.empty()) end = wire::store(end, checksum);
  QFS_TRY(out_.append({frame_.data(), end}));
  checksum_ = checksum;
  header_.clear();
  return {};
}

Result<consensus::SnapshotInfo> read_snapshot(File& file, std::string_view path,
                                              const ChunkSink& sink) {
  const Result<Unsealed> header = unseal(kSnapshotMagic, file, path, 0);
  QFS_TRY(header);
  consensus::SnapshotInfo info;
  if (!wire::Reader(header->body).read(info)) return damage_at(path, 0, "its head makes no sense");
  const uint32_t checksum = crc32c(seal(kSnapshotMagic, header->body));
  QFS_TRY(ChunkReader(file, path, header->end, checksum).read_all(sink));
  return info;
}

std::unique_ptr<SnapshotSource> make_snapshot_source(std::unique_ptr<File> file, std::string path) {
  return std::make_unique<FileSource>(std::move(file), std::move(path));
}

}  // namespace qfs::storage
