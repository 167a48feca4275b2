#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "protocol/wire/codec.h"
#include "quorum/storage/direct_buffer.h"
#include "quorum/storage/posix_disk.h"
#include "tests/unit/storage/rig.h"

#define ASSERT_OK(result) ASSERT_EQ(complaint(result), "")

namespace qfs::storage {
namespace {

namespace fs = std::filesystem;
using Kind = Failure::Kind;
using testing::IsSubstring;

template <class T>
std::string complaint(const Result<T>& result) {
  return result ? "" : result.error().message;
}

// Three snapshots, of which two are kept, and several segments after the last.
void fill(Rig& rig) {
  ASSERT_OK(rig.open());
  ASSERT_OK(rig.promise());
  for (int i = 1; i <= 100; ++i) ASSERT_OK(i % 26 == 0 ? rig.take_snapshot() : rig.append(2));
  ASSERT_OK(rig.maintain());
  rig.crash(false);
}

std::map<std::string, std::string> contents_of(const Rig& rig) {
  std::map<std::string, std::string> contents;
  for (const auto* disk : {&rig.data, &rig.log}) {
    for (const auto& [name, inode] : disk->files()) contents[name] = inode->bytes;
  }
  return contents;
}

void restore(Rig& rig, const std::map<std::string, std::string>& contents) {
  rig.crash();
  rig.data.wipe();
  rig.log.wipe();
  for (const auto& [name, bytes] : contents) {
    (name.starts_with(kSegmentPrefix) ? rig.log : rig.data).put(name, bytes);
  }
}

std::pair<std::string, size_t> place_of(const Rig& rig, Position position) {
  const std::string content = content_of(position);
  for (const auto& [name, inode] : rig.log.files()) {
    // The two halves cannot both straddle a sector's stamp.
    for (const size_t from : {0, 16}) {
      const size_t offset = inode->bytes.find(content.substr(from, 16));
      if (offset != std::string::npos) return {name, offset};
    }
  }
  return {};
}

Position long_entry_near(const Model& model, size_t at) {
  while (content_of(model.log.at(at)).size() < 32) ++at;
  return model.log[at];
}

// Returns whether the crash came before the steps were over.
bool crash_after(uint64_t seed, uint64_t changes) {
  Rig rig(seed * 1000 + changes);
  sim::Random random(seed);
  rig.device.changes_until_death = changes;
  Model before;
  bool is_alive = rig.open().has_value();
  for (int step = 0; step < 40 && is_alive; ++step) {
    before = rig.model;
    is_alive = rig.random_step(random).has_value();
  }
  if (is_alive) return false;
  EXPECT_TRUE(rig.device.dead);
  const Model attempted = rig.model;
  rig.crash(changes % 3 != 0);
  rig.device.changes_until_death = rig.device.random.below(12);
  if (!rig.open()) rig.model = {};
  rig.crash();
  EXPECT_EQ(complaint(rig.open()), "");
  EXPECT_TRUE(rig.model == before || rig.model == attempted);
  if (!rig.store) return false;

  for (int step = 0; step < 6; ++step) EXPECT_EQ(complaint(rig.random_step(random)), "");
  const Model written = rig.model;
  rig.crash();
  EXPECT_EQ(complaint(rig.open()), "");
  EXPECT_TRUE(rig.model == written);
  return true;
}

TEST(Store, ACrashAtAnyStepKeepsAWriteWholeOrNotAtAll) {
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    uint64_t changes = 0;
    while (crash_after(seed, changes) && !HasFailure()) ++changes;
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ", change " << changes;
    EXPECT_GT(changes, 100);
  }
}

TEST(Store, AFlippedBitIsHarmlessOrReported) {
  Rig rig;
  fill(rig);
  const Model expected = rig.model;
  const auto sound = contents_of(rig);
  sim::Random random(1);
  int reported = 0;
  for (const auto& [name, bytes] : sound) {
    for (int i = 0; i < 30; ++i) {
      auto harmed = sound;
      // Half of them hit a sector's stamp.
      const size_t offset =
          std::min(random.below(bytes.size()) | (i % 2 * 0x1f0), bytes.size() - 1);
      harmed[name][offset] = static_cast<char>(bytes[offset] ^ 1 << random.below(8));
      SCOPED_TRACE(name + " at " + std::to_string(offset));
      restore(rig, harmed);
      rig.options.may_repair = false;
      if (const Result<> alone = rig.open(); !alone) {
        ++reported;
        ASSERT_PRED_FORMAT2(IsSubstring, name + " is damaged at offset", alone.error().message);
        ASSERT_EQ(contents_of(rig).at(name), harmed[name]);
        rig.options.may_repair = true;
        ASSERT_OK(rig.open());
        ASSERT_EQ(contents_of(rig).at("damaged-" + name), harmed[name]);
      }
      ASSERT_TRUE(!rig.model.promises.whole || rig.model.last() == expected.last());
      ASSERT_TRUE(rig.model.promises.whole || rig.options.may_repair);
    }
  }
  EXPECT_GT(reported, 100);
}

TEST(Store, RotInTheVeryLastWriteIsNotTakenForATear) {
  Rig rig;
  ASSERT_OK(rig.open());
  ASSERT_OK(rig.promise());
  ASSERT_OK(rig.append(1));
  const auto sound = contents_of(rig);
  for (size_t offset = 0; offset < kSectorBytes; ++offset) {
    auto harmed = sound;
    harmed[numbered(kSegmentPrefix, 1)][offset] ^= 1;
    restore(rig, harmed);
    ASSERT_PRED_FORMAT2(IsSubstring, "damaged at offset 0", complaint(rig.open())) << offset;
  }
}

TEST(Store, ALostSectorBeforeLaterWritesIsDamage) {
  for (const size_t entry : {2, 20, 36}) {
    Rig rig;
    fill(rig);
    const auto [name, offset] = place_of(rig, long_entry_near(rig.model, entry));
    rig.log.files().at(name)->bytes.replace(offset - offset % kSectorBytes, kSectorBytes,
                                            kSectorBytes, '\0');
    EXPECT_PRED_FORMAT2(IsSubstring, name + " is damaged at offset", complaint(rig.open()));
  }
}

TEST(Store, MissingFilesAreDamageWhereverARepairIsCutShort) {
  Rig rig;
  fill(rig);
  const auto sound = contents_of(rig);
  const std::string middle = place_of(rig, long_entry_near(rig.model, 20)).first;
  const std::string last = place_of(rig, long_entry_near(rig.model, 42)).first;
  for (const std::string prefix : {middle.c_str(), last.c_str(), "log-", "snapshot-", "promises"}) {
    SCOPED_TRACE(prefix);
    auto harmed = sound;
    std::erase_if(harmed, [&](const auto& file) { return file.first.starts_with(prefix); });
    restore(rig, harmed);
    rig.options.may_repair = false;
    ASSERT_PRED_FORMAT2(IsSubstring, prefix, complaint(rig.open()));
    rig.options.may_repair = true;
    bool was_cut_short = true;
    for (uint64_t changes = 0; was_cut_short; ++changes) {
      restore(rig, harmed);
      rig.device.changes_until_death = changes;
      was_cut_short = !rig.open();
      rig.crash();
      ASSERT_OK(rig.open());
      ASSERT_FALSE(rig.model.promises.whole);
      ASSERT_OK(rig.promise());
      ASSERT_OK(rig.append(3));
      const Model repaired = rig.model;
      ASSERT_OK(rig.open());
      ASSERT_TRUE(rig.model == repaired);
    }
  }
}

TEST(Store, AnOlderSnapshotAndTheLogStandInForADamagedOne) {
  Rig rig;
  fill(rig);
  const Model expected = rig.model;
  rig.data.put(numbered(kSnapshotPrefix, expected.snapshot.index), "");
  rig.options.may_repair = true;
  ASSERT_OK(rig.open());
  EXPECT_LT(rig.model.snapshot, expected.snapshot);
  EXPECT_EQ(rig.model.last(), expected.last());
  EXPECT_TRUE(rig.model.promises.whole);
}

TEST(Store, ASnapshotStandsInForADamagedSegmentBeforeIt) {
  for (const bool may_repair : {false, true}) {
    Rig rig;
    fill(rig);
    const Model expected = rig.model;
    const std::string oldest = rig.log.files().begin()->first;
    rig.log.files().at(oldest)->bytes[9] ^= 1;
    rig.options.may_repair = may_repair;
    if (!may_repair) {
      ASSERT_PRED_FORMAT2(IsSubstring, oldest, complaint(rig.open()));
      rig.log.erase(oldest);  // As its operator would.
    }
    ASSERT_OK(rig.open());
    EXPECT_TRUE(rig.model == expected);
  }
}

TEST(Store, AnOldCopyOfThePromisesIsDamage) {
  Rig rig;
  fill(rig);
  const std::string old = contents_of(rig).at(kManifestName);
  ASSERT_OK(rig.open());
  ASSERT_OK(rig.append(40));
  rig.data.put(kManifestName, old);
  EXPECT_PRED_FORMAT2(IsSubstring, "it is older than log-", complaint(rig.open()));
}

TEST(Store, AFullDiskHarmsNothingAndStillTakesAVote) {
  Rig rig;
  fill(rig);
  ASSERT_OK(rig.open());
  rig.device.full = true;
  Model before;
  Result<> written;
  while (written) {
    before = rig.model;
    written = rig.append(5);
  }
  EXPECT_EQ(written.error().kind, Kind::kNoSpace);
  rig.model = before;
  ASSERT_OK(rig.promise());
  ASSERT_OK(rig.maintain());
  before = rig.model;
  ASSERT_OK(rig.open());
  EXPECT_TRUE(rig.model == before);
  rig.device.full = false;
  ASSERT_OK(rig.append(5));
}

TEST(Store, AFailedSyncIsNeverRetried) {
  Rig rig;
  fill(rig);
  ASSERT_OK(rig.open());
  rig.device.syncs_until_failure = 0;
  EXPECT_EQ(rig.append(1).error().kind, Kind::kIo);
  EXPECT_EQ(rig.promise().error().kind, Kind::kIo);
  EXPECT_FALSE(rig.store->create_snapshot({}));
  EXPECT_FALSE(rig.device.synced_after_failure);
}

TEST(Store, DiskUseStaysBounded) {
  Rig rig;
  ASSERT_OK(rig.open());
  ASSERT_OK(rig.promise());
  for (int i = 1; i <= 3000; ++i) {
    ASSERT_OK(i % 20 == 0 ? rig.take_snapshot() : rig.append(1));
    ASSERT_OK(rig.maintain());
    ASSERT_LE(rig.data.files().size(), 3);
    ASSERT_LE(rig.log.files().size(), 16);
  }
}

TEST(Store, ASourceDoesNotFinishADamagedSnapshot) {
  Rig rig;
  fill(rig);
  ASSERT_OK(rig.open());
  rig.data.files().at(numbered(kSnapshotPrefix, rig.model.snapshot.index))->bytes[30] ^= 1;
  const auto source = rig.store->open_snapshot(rig.model.snapshot.index);
  ASSERT_OK(source);
  ASSERT_OK((*source)->read(0, 40));
  EXPECT_EQ((*source)->read(40, (*source)->size()).error().kind, Kind::kDamaged);
}

TEST(Store, RefusesANewerFormatByName) {
  Rig rig;
  std::string newer = seal("QFS-VOWS", "anything");
  wire::store(&newer[8], kFormat + 1);
  wire::store(&newer[newer.size() - 4], crc32c({newer.data(), newer.size() - 4}));
  rig.data.put(kManifestName, newer);
  rig.options.may_repair = true;
  EXPECT_PRED_FORMAT2(IsSubstring, "data/promises has disk format 2", complaint(rig.open()));
  EXPECT_EQ(contents_of(rig).at(kManifestName), newer);
}

TEST(Store, InspectingChangesNothing) {
  Rig rig;
  fill(rig);
  rig.data.put("partial-1", "left over");
  rig.device.dead = true;  // Any change would fail.
  const auto opened = Store::inspect(rig.data, rig.log, [&] { return rig.new_sink(); });
  ASSERT_OK(opened);
  EXPECT_EQ(opened->recovered.last, rig.model.last());
  EXPECT_EQ(rig.loaded, content_of(rig.model.snapshot));
}

TEST(Store, IsCreatedFromASnapshotButNotOverAnother) {
  Rig rig;
  ASSERT_OK(create_store(rig.data, rig.log, {3, 9}));
  rig.crash();
  ASSERT_OK(rig.open());
  EXPECT_TRUE((rig.model == Model{{.epoch = 3, .whole = true}, {3, 9}}));
  EXPECT_EQ(create_store(rig.data, rig.log, {3, 10}).error().kind, Kind::kRefused);
}

TEST(DirectBuffer, GrowsByHugePagesAndShrinksToOne) {
  constexpr size_t kSmall = size_t{32} << 10;
  constexpr size_t kHuge = size_t{2} << 20;
  const std::vector<std::pair<size_t, size_t>> steps{
      {512, kSmall},          {kSmall, kSmall},   {kSmall + 1, kHuge}, {512, kHuge},
      {5 * kHuge, 8 * kHuge}, {kHuge, 8 * kHuge}, {512, kHuge}};
  DirectBuffer buffer;
  for (const auto& [wanted, size] : steps) {
    buffer.reserve(wanted);
    ASSERT_EQ(buffer.size(), size) << wanted;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % (size < kHuge ? kPageBytes : kHuge), 0);
    std::fill_n(buffer.data(), size, 'x');
  }
}

TEST(Checksum, IsCrc32c) {
  EXPECT_EQ(crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(crc32c("6789", crc32c("12345")), 0xe3069283);
}

class RealDisk : public testing::Test {
 protected:
  ~RealDisk() override { fs::remove_all(root_); }

  Result<Store::Opened> open(const fs::path& path, Access access = Access::kWrite) {
    directories_ = {};
    const auto opened = open_directories(path, "", access);
    QFS_TRY(opened);
    directories_ = *opened;
    const auto sink = [this] { return rig_.new_sink(); };
    Disk& disk = *directories_.data;
    return access == Access::kWrite ? Store::open(disk, disk, rig_.options, sink)
                                    : Store::inspect(disk, disk, sink);
  }

  Result<> open_in_rig(const fs::path& path) {
    rig_.store.reset();
    auto opened = open(path);
    QFS_TRY(opened);
    rig_.store = std::move(opened->store);
    rig_.recovered = opened->recovered;
    return rig_.load_model();
  }

  const fs::path root_ = fs::path(testing::TempDir()) / ("storage-" + std::to_string(getpid()));
  Directories directories_;
  Rig rig_;
};

TEST_F(RealDisk, KeepsWhatIsWritten) {
  sim::Random random(1);
  for (int round = 0; round < 3; ++round) {
    const Model written = rig_.model;
    ASSERT_OK(open_in_rig(root_ / "new/data"));
    ASSERT_TRUE(rig_.model == written);
    for (int step = 0; step < 60; ++step) ASSERT_OK(rig_.random_step(random));
  }
  EXPECT_EQ(fs::status(root_ / "new/data").permissions(), fs::perms::owner_all);
}

TEST_F(RealDisk, ALargeFileThatIsRemovedStaysWholeForItsReadersAndOtherNames) {
  const auto directories = open_directories(root_, "", Access::kWrite);
  ASSERT_OK(directories);
  Disk& disk = *directories->data;
  const std::string bytes(7 << 20, 'x');
  for (const char* name : {"read", "linked", "pointed-at", "alone"}) {
    ASSERT_OK((*disk.create(name))->write(0, bytes));
  }
  const auto reader = disk.open("read");
  fs::create_hard_link(root_ / "linked", root_ / "backup");
  fs::create_symlink(root_ / "pointed-at", root_ / "pointer");
  for (const char* name : {"read", "linked", "pointer", "alone", "missing"}) {
    ASSERT_OK(disk.remove(name));
  }
  EXPECT_EQ((*reader)->size(), bytes.size());
  EXPECT_EQ(fs::file_size(root_ / "backup"), bytes.size());
  EXPECT_EQ(fs::file_size(root_ / "pointed-at"), bytes.size());
  EXPECT_EQ(disk.list(), (std::vector<std::string>{"backup", "pointed-at"}));
}

TEST_F(RealDisk, IsLockedAgainstASecondUser) {
  const auto first = open_directories(root_, root_ / ".", Access::kWrite);
  ASSERT_OK(first);
  EXPECT_EQ(first->data, first->log);
  EXPECT_PRED_FORMAT2(IsSubstring, "is locked", complaint(open(root_)));
  EXPECT_PRED_FORMAT2(IsSubstring, "is locked", complaint(open(root_, Access::kRead)));
}

TEST_F(RealDisk, NamesADirectoryThatCannotBeMade) {
  fs::create_directories(root_);
  std::ofstream(root_ / "file") << "text";
  EXPECT_PRED_FORMAT2(IsSubstring, "file/data: Not a directory",
                      complaint(open(root_ / "file/data")));
  EXPECT_PRED_FORMAT2(IsSubstring, "No such file", complaint(open(root_ / "no", Access::kRead)));
}

TEST_F(RealDisk, RefusesZooKeepersDataButNotItsEmptyFolder) {
  fs::create_directories(root_ / "empty/version-2");
  ASSERT_OK(open(root_ / "empty"));
  fs::create_directories(root_ / "used/version-2");
  std::ofstream(root_ / "used/version-2/snapshot.0") << "ZKSN";
  EXPECT_PRED_FORMAT2(IsSubstring, "quorumctl import-zookeeper", complaint(open(root_ / "used")));
  EXPECT_FALSE(fs::exists(root_ / "used" / kManifestName));
}

}  // namespace
}  // namespace qfs::storage
