#pragma once

// A disk in memory that keeps only the promises of storage::Disk. When the power fails, any of the
// unsynced sectors and any of the unsynced changes of names may be lost.

#include <map>
#include <optional>

#include "quorum/storage/disk.h"
#include "tests/sim/random.h"

namespace qfs::sim {

// The faults that one machine's directories share.
struct Device {
  explicit Device(uint64_t seed) : random(seed) {}

  Random random;
  bool full = false;
  // The process dies during that change of the disk. All later ones fail, and do nothing.
  std::optional<uint64_t> changes_until_death;
  bool dead = false;
  std::optional<uint64_t> syncs_until_failure;
  bool sync_failed = false;
  bool synced_after_failure = false;

  void revive() {
    changes_until_death.reset();
    dead = sync_failed = false;
  }
};

struct Inode {
  std::string bytes;
  size_t durable_size = 0;
  std::map<size_t, std::string> durable_sectors;  // Of those that differ, by offset.

  void write(size_t offset, std::string_view data);
  void sync();
  void lose_some(Random& random);
};

class MemoryDisk final : public storage::Disk {
 public:
  using Files = std::map<std::string, std::shared_ptr<Inode>>;

  MemoryDisk(Device& device, std::string path) : device_(device), path_(std::move(path)) {}

  const Files& files() const { return files_; }
  void put(const std::string& name, std::string bytes);  // Durably.
  void erase(const std::string& name);                   // Durably.
  void wipe();
  void lose_power();

  std::string path_of(std::string_view name) const override;
  storage::Result<std::vector<std::string>> list() override;
  storage::Result<std::unique_ptr<storage::File>> open(const std::string& name) override;
  storage::Result<std::unique_ptr<storage::File>> create(const std::string& name) override;
  storage::Result<> rename(const std::string& from, const std::string& to) override;
  storage::Result<> remove(const std::string& name) override;
  storage::Result<> sync() override;

 private:
  struct Naming {
    std::string name;  // Empty to remove the file.
    std::shared_ptr<Inode> inode;
  };

  static void apply(const Naming& naming, Files& files);
  void change(Naming naming);
  void lose_some_names();

  Device& device_;
  std::string path_;
  Files files_;
  Files durable_files_;
  std::vector<Naming> unsynced_;
};

}  // namespace qfs::sim
