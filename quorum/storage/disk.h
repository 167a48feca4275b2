#pragma once

// The seam between the store and a real or simulated file system. Nothing is durable until it has
// been synced; until then a crash may keep any of its sectors and lose the rest.

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quorum/storage/store.h"

namespace qfs::storage {

inline constexpr size_t kSectorBytes = 512;
inline constexpr size_t kPageBytes = 4096;

// Used by one thread at a time.
class File {
 public:
  virtual ~File() = default;

  virtual uint64_t size() const = 0;
  virtual Result<size_t> read(uint64_t offset, std::span<char> into) = 0;  // Short only at the end.
  virtual Result<> write(uint64_t offset, std::string_view bytes) = 0;
  // Whole sectors, from page-aligned memory, into allocated space. Durable on return.
  virtual Result<> overwrite(uint64_t offset, std::string_view sectors) = 0;
  virtual Result<> allocate(uint64_t size) = 0;  // Grows the file with zeros, and reserves them.
  // Moves what has been written towards the device and out of memory, but promises nothing.
  virtual Result<> write_back() = 0;
  virtual Result<> sync() = 0;
};

// One directory. Any thread may use it.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual std::string path_of(std::string_view name) const = 0;  // For messages.
  virtual Result<std::vector<std::string>> list() = 0;  // Sorted; without empty directories.
  virtual Result<std::unique_ptr<File>> open(const std::string& name) = 0;
  virtual Result<std::unique_ptr<File>> create(const std::string& name) = 0;  // Empty.
  virtual Result<> rename(const std::string& from, const std::string& to) = 0;
  virtual Result<> remove(const std::string& name) = 0;  // It need not exist.
  virtual Result<> sync() = 0;                           // The names.
};

}  // namespace qfs::storage
