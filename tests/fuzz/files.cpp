// The input's first byte says whether its checksums are to be put right. Without that, the fuzzer
// would never get past them.

#include "protocol/wire/check.h"
#include "quorum/storage/format.h"
#include "quorum/storage/snapshot.h"
#include "tests/fuzz/entries.h"
#include "tests/sim/disk.h"

namespace qfs::fuzz {
namespace {

using namespace storage;

constexpr size_t kManifestBytes = 128;
constexpr size_t kSegmentBytes = 3 * kSectorBytes;
constexpr size_t kWord = sizeof(uint32_t);

struct Directory {
  Result<Store::Opened> open() {
    return Store::open(disk, disk, {.may_repair = true, .segment_bytes = kSegmentBytes},
                       [] { return [](std::string_view) { return true; }; });
  }

  sim::Device device{1};
  sim::MemoryDisk disk{device, "data"};
};

// Of the `length` bytes at `start`, if they are there, and stored after them.
void mend_checksum(std::string& bytes, size_t start, size_t length, uint32_t seed = 0) {
  if (start + length + kWord > bytes.size()) return;
  wire::store(&bytes[start + length], crc32c({&bytes[start], length}, seed));
}

size_t length_at(const std::string& bytes, size_t offset) {
  return offset + kWord > bytes.size() ? 0 : wire::load<uint32_t>(&bytes[offset]);
}

size_t mend_envelope(std::string& bytes) {
  const size_t length = 16 + length_at(bytes, 12);
  mend_checksum(bytes, 0, length);
  return length + kWord;
}

consensus::Entry small_entry(consensus::Epoch epoch, consensus::Index index, size_t bytes) {
  return {
      {epoch, index}, consensus::EntryKind::kData, std::make_shared<const std::string>(bytes, 'x')};
}

// The promises, and then the segments in order.
std::vector<std::string> logs() {
  Directory directory;
  const auto store = std::move(directory.open()->store);
  std::vector<std::string> examples;
  for (const consensus::Write& write : std::vector<consensus::Write>{
           {.promises = {{1, 1, 1, true}}, .entries = {small_entry(1, 1, 5), small_entry(1, 2, 0)}},
           {.entries = {small_entry(1, 3, 600)}, .committed = 1},
           {.entries = {small_entry(2, 2, 9)}},
           {.committed = 2}}) {
    QFS_CHECK(store->write(write));
    std::string example =
        '\1' + directory.disk.files().at(kManifestName)->bytes.substr(0, kManifestBytes);
    for (const auto& [name, inode] : directory.disk.files()) {
      if (name.starts_with(kSegmentPrefix)) example += inode->bytes;
    }
    examples.push_back(example);
  }
  return examples;
}

void feed_log(std::string_view input) {
  wire::Reader in(input);
  const bool mends = in.take<bool>();
  Directory directory;
  std::string manifest(in.take_bytes(kManifestBytes));
  if (mends) mend_envelope(manifest);
  directory.disk.put(kManifestName, manifest);
  for (uint64_t number = 1; !in.rest().empty(); ++number) {
    std::string segment(in.take_bytes(std::min(kSegmentBytes, in.rest().size())));
    for (uint32_t sector = 0; mends && sector < kSegmentBytes / kSectorBytes; ++sector) {
      mend_checksum(segment, sector * kSectorBytes, kSectorBytes - kWord, sector);
    }
    directory.disk.put(numbered(kSegmentPrefix, number), segment);
  }

  // Only a newer format may stop a member that can be repaired, and what it keeps must be usable.
  auto opened = directory.open();
  if (!opened) return QFS_CHECK(opened.error().kind == Failure::Kind::kRefused);
  const consensus::Position last = opened->recovered.last;
  for (consensus::Index next = opened->recovered.base.index + 1; next <= last.index;) {
    const auto entries = opened->store->read(next, 100);
    QFS_CHECK(entries && entries->front().position.index == next);
    next += entries->size();
  }
  QFS_CHECK(opened->store->write({.entries = {small_entry(last.epoch, last.index + 1, 1)}}));
  opened->store.reset();
  opened = directory.open();
  QFS_CHECK(opened && opened->recovered.last.index == last.index + 1);
}

enum class Form : uint8_t { kFile, kMendedFile, kChunk };

std::string only_chunk_of(tree::Tree& tree) {
  std::string bytes;
  tree.begin_snapshot();
  for (std::string chunk; !(chunk = tree.next_snapshot_chunk(4096)).empty();) bytes += chunk;
  return bytes;
}

std::vector<std::string> snapshots() {
  tree::Tree tree = execute({}, {entry_with(example_records())});
  std::string chunk = only_chunk_of(tree);
  std::vector examples{static_cast<char>(Form::kChunk) + chunk};
  Directory directory;
  QFS_CHECK(Store::create(directory.disk, directory.disk, {{1, 1}, {1, true, {{1, true, "a"}}}},
                          [&] { return std::exchange(chunk, {}); }));
  const std::string& file = directory.disk.files().at(numbered(kSnapshotPrefix, 1))->bytes;
  examples.push_back(static_cast<char>(Form::kMendedFile) + file);
  return examples;
}

bool load_file(std::string bytes, bool mends, tree::Tree& tree) {
  if (mends && bytes.size() >= kWord) {
    for (size_t at = mend_envelope(bytes); at + 2 * kWord < bytes.size();) {
      const size_t length = 2 * kWord + length_at(bytes, at + kWord);
      mend_checksum(bytes, at, length);
      at += length + kWord;
    }
    mend_checksum(bytes, 0, bytes.size() - kWord);
  }
  Directory directory;
  directory.disk.put("file", std::move(bytes));
  return read_snapshot(**directory.disk.open("file"), "file",
                       [&](std::string_view chunk) { return tree.load_snapshot_chunk(chunk); })
      .has_value();
}

void feed_snapshot(std::string_view input) {
  wire::Reader in(input);
  const auto form = in.take<Form>();
  tree::Tree tree;
  const bool is_loaded = form < Form::kChunk
                             ? load_file(std::string(in.rest()), form == Form::kMendedFile, tree)
                             : tree.load_snapshot_chunk(in.rest()) && tree.load_snapshot_chunk({});
  if (!is_loaded) return;
  // A tree that was accepted can be changed, saved and loaded like any other.
  static const consensus::Entry changes = entry_with(example_records());
  tree = execute(std::move(tree), {changes});
  tree::Tree copy;
  QFS_CHECK(copy.load_snapshot_chunk(only_chunk_of(tree)) && copy.load_snapshot_chunk({}));
  QFS_CHECK(copy.digest() == tree.digest());
}

}  // namespace

const Target kLog{"log", logs, feed_log};
const Target kSnapshot{"snapshot", snapshots, feed_snapshot};

}  // namespace qfs::fuzz
