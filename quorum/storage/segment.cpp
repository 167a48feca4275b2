#include "quorum/storage/segment.h"

#include <algorithm>
#include <array>

#include "protocol/wire/codec.h"
#include "quorum/storage/format.h"

namespace qfs::storage {
namespace {

// Within a sector.
constexpr size_t kSegmentAt = 496;
constexpr size_t kBatchAt = 504;
constexpr size_t kChecksumAt = 508;
constexpr size_t kCargoBytes = kSegmentAt;

constexpr size_t kBatchHeadBytes = 32;
constexpr size_t kItemHeadBytes = 21;
constexpr size_t kWindowBytes = size_t{128} << 10;

uint32_t sector_number(uint64_t offset) { return static_cast<uint32_t>(offset / kSectorBytes); }

// Seeded with the sector's place, so that a misdirected write does not pass.
uint32_t checksum_of(const char* sector, uint64_t offset) {
  return crc32c({sector, kChecksumAt}, sector_number(offset));
}

bool checksum_holds(const char* sector, uint64_t offset) {
  return checksum_of(sector, offset) == wire::load<uint32_t>(sector + kChecksumAt);
}

uint64_t segment_of(const char* sector) { return wire::load<uint64_t>(sector + kSegmentAt); }
uint64_t batch_of(const char* sector) {
  return uint64_t{wire::load<uint32_t>(sector + kBatchAt)} * kSectorBytes;
}

// Whether the sector was written for this segment, and only that number has changed since.
bool lost_its_segment(const char* sector, uint64_t offset, uint64_t segment) {
  const std::string_view stamp(sector + kSegmentAt, kSectorBytes - kSegmentAt);
  if (stamp.find_first_not_of('\0') == std::string_view::npos) return false;
  std::array<char, kSectorBytes> mended;
  std::copy_n(sector, kSectorBytes, mended.data());
  wire::store(&mended[kSegmentAt], segment);
  return checksum_holds(mended.data(), offset);
}

uint64_t body_bytes(std::span<const consensus::Entry> entries) {
  uint64_t bytes = kBatchHeadBytes;
  for (const auto& entry : entries) bytes += kItemHeadBytes + entry.payload->size();
  return bytes;
}

template <class... Values>
std::array<char, (sizeof(Values) + ...)> pack(Values... values) {
  std::array<char, (sizeof(Values) + ...)> bytes;
  char* at = bytes.data();
  ((at = wire::store(at, values)), ...);
  return bytes;
}

}  // namespace

uint64_t BatchEncoder::bytes_for(std::span<const consensus::Entry> entries) {
  return (body_bytes(entries) + kCargoBytes - 1) / kCargoBytes * kSectorBytes;
}

std::string_view BatchEncoder::encode(uint64_t segment, uint64_t offset,
                                      consensus::Position previous, consensus::Index committed,
                                      std::span<const consensus::Entry> entries) {
  const size_t total = bytes_for(entries);
  buffer_.reserve(total);
  char* const bytes = buffer_.data();
  std::fill_n(bytes + total - kSectorBytes, kSectorBytes, '\0');
  used_ = 0;
  const auto head = pack(body_bytes(entries), previous.epoch, previous.index, committed);
  put({head.data(), kBatchHeadBytes});
  for (const auto& [position, kind, payload] : entries) {
    const auto item =
        pack(position.epoch, position.index, kind, static_cast<uint32_t>(payload->size()));
    put({item.data(), kItemHeadBytes});
    put(*payload);
  }
  for (size_t at = 0; at < total; at += kSectorBytes) {
    wire::store(wire::store(bytes + at + kSegmentAt, segment), sector_number(offset));
  }
  for (size_t at = 0; at < total; at += kSectorBytes) {
    wire::store(bytes + at + kChecksumAt, checksum_of(bytes + at, offset + at));
  }
  return {bytes, total};
}

void BatchEncoder::put(std::string_view bytes) {
  while (!bytes.empty()) {
    const size_t count = bytes.copy(buffer_.data() + used_, kCargoBytes - used_ % kSectorBytes);
    bytes.remove_prefix(count);
    used_ += count;
    if (used_ % kSectorBytes == kCargoBytes) used_ += kSectorBytes - kCargoBytes;
  }
}

Result<const char*> BatchReader::sector_at(uint64_t offset) {
  if (offset < window_offset_ || offset + kSectorBytes > window_offset_ + window_.size()) {
    if (offset + kSectorBytes > file_.size()) return nullptr;
    window_offset_ = offset;
    QFS_TRY(
        read_exactly(file_, path_, offset, std::min(kWindowBytes, file_.size() - offset), window_));
  }
  return &window_[offset - window_offset_];
}

Result<const Batch*> BatchReader::next() {
  body_.clear();
  uint64_t length = kBatchHeadBytes;
  uint64_t at = offset_;
  for (; body_.size() < length; at += kSectorBytes) {
    const Result<const char*> sector = sector_at(at);
    QFS_TRY(sector);
    if (*sector == nullptr || segment_of(*sector) != segment_ || batch_of(*sector) != offset_ ||
        !checksum_holds(*sector, at)) {
      return nullptr;
    }
    if (at == offset_) length = wire::load<uint64_t>(*sector);
    body_.append(*sector, std::min(kCargoBytes, length - body_.size()));
  }
  QFS_TRY(parse_body());
  offset_ = at;
  return &batch_;
}

Result<> BatchReader::parse_body() {
  wire::Reader reader(body_);
  reader.take<uint64_t>();
  reader.read(batch_.previous, batch_.committed);
  batch_.items.clear();
  bool sound = true;
  while (sound && !reader.rest().empty()) {
    Batch::Item item;
    reader.read(item.position, item.kind, item.payload);
    sound = item.kind <= consensus::EntryKind::kMembership &&
            (batch_.items.empty() || item.position.index == batch_.items.back().position.index + 1);
    batch_.items.push_back(item);
  }
  if (!sound || !reader.ok()) return damage_at(path_, offset_, "a batch makes no sense");
  return {};
}

Result<uint64_t> BatchReader::measure_torn_tail() {
  uint64_t end = offset_;
  for (uint64_t at = offset_;; at += kSectorBytes) {
    const Result<const char*> sector = sector_at(at);
    QFS_TRY(sector);
    if (*sector == nullptr) return end - offset_;
    if (segment_of(*sector) != segment_) {
      if (lost_its_segment(*sector, at, segment_)) return damage_at(path_, at, "wrong checksum");
    } else if (!checksum_holds(*sector, at)) {
      return damage_at(path_, at, "wrong checksum");
    } else if (batch_of(*sector) != offset_) {
      // A write begins only when the one before it is durable.
      return damage_at(path_, offset_, "a batch is gone, though later ones are there");
    } else {
      end = at + kSectorBytes;
    }
  }
}

Result<> erase_sectors(File& file, uint64_t offset, uint64_t bytes) {
  QFS_TRY(file.write(offset, std::string(bytes, '\0')));
  return file.sync();
}

}  // namespace qfs::storage
