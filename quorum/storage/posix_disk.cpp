#include "quorum/storage/posix_disk.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "quorum/storage/format.h"
#include "quorum/storage/snapshot.h"

namespace qfs::storage {
namespace {

namespace fs = std::filesystem;
using Kind = Failure::Kind;

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int operator*() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

std::unexpected<Failure> failed(Kind kind, std::string_view verb, std::string_view path,
                                int error = errno) {
  return std::unexpected(Failure{
      kind, fmt::format("cannot {} {}: {}", verb, path, std::generic_category().message(error))});
}

// Running out of descriptors is like running out of space: it harms nothing, and it passes.
Kind kind_of(int error) {
  const bool shortage = error == ENOSPC || error == EDQUOT || error == EMFILE || error == ENFILE;
  return shortage ? Kind::kNoSpace : Kind::kIo;
}

bool write_all(int fd, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::pwrite(fd, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return false;
    bytes.remove_prefix(count);
    offset += count;
  }
  return true;
}

// No name leads to the file, and nobody else has it open: only then is a write lease granted.
bool is_last_reference(int fd) {
  struct stat status{};
  return ::fstat(fd, &status) == 0 && status.st_nlink == 0 &&
         ::fcntl(fd, F_SETSIG, SIGURG) == 0 &&  // A broken lease's usual signal would be fatal.
         ::fcntl(fd, F_SETLEASE, F_WRLCK) == 0 && ::fcntl(fd, F_SETLEASE, F_UNLCK) == 0;
}

class PosixFile final : public File {
 public:
  static Result<std::unique_ptr<File>> open(const std::string& path, int flags) {
    Descriptor fd(::open(path.c_str(), flags | O_CLOEXEC, 0600));
    if (fd) return std::make_unique<PosixFile>(std::move(fd), path);
    if (errno == ENOENT && (flags & O_CREAT) == 0) {
      return std::unexpected(Failure{Kind::kDamaged, path + " is missing"});
    }
    return failed(kind_of(errno), "open", path);
  }

  PosixFile(Descriptor fd, std::string path) : fd_(std::move(fd)), path_(std::move(path)) {}

  uint64_t size() const override { return std::max<off_t>(::lseek(*fd_, 0, SEEK_END), 0); }

  Result<size_t> read(uint64_t offset, std::span<char> into) override {
    size_t done = 0;
    while (done < into.size()) {
      const ssize_t count =
          ::pread(*fd_, &into[done], into.size() - done, static_cast<off_t>(offset + done));
      if (count == 0) break;
      if (count > 0) {
        done += count;
      } else if (errno == EIO || errno == EBADMSG) {
        return damage_at(path_, offset + done, "the disk cannot read it");
      } else if (errno != EINTR) {
        return failed(Kind::kIo, "read", path_);
      }
    }
    return done;
  }

  Result<> write(uint64_t offset, std::string_view bytes) override {
    if (!write_all(*fd_, offset, bytes)) return failed(kind_of(errno), "write", path_);
    return {};
  }

  // Going round the page cache saves a copy and a system call, and a failed write leaves nothing
  // there that a restart would take for durable.
  Result<> overwrite(uint64_t offset, std::string_view sectors) override {
    if (!direct_) direct_.emplace(::open(path_.c_str(), O_WRONLY | O_DIRECT | O_DSYNC | O_CLOEXEC));
    if (*direct_) {
      if (write_all(**direct_, offset, sectors)) return {};
      if (errno != EINVAL) return failed(Kind::kIo, "write", path_);
      direct_.emplace();  // The device has larger sectors.
    }
    if (!write_all(*fd_, offset, sectors)) return failed(Kind::kIo, "write", path_);
    return sync();
  }

  Result<> allocate(uint64_t bytes) override {
    const auto before = static_cast<off_t>(size());
    int error = EINTR;
    while (error == EINTR) error = ::posix_fallocate(*fd_, 0, static_cast<off_t>(bytes));
    if (error == 0) return {};
    // Gives back the part that there was room for.
    if (::ftruncate(*fd_, before) != 0) return failed(Kind::kIo, "truncate", path_);
    return failed(kind_of(error), "allocate", path_, error);
  }

  Result<> write_back() override {
    constexpr unsigned kWriteAndWait =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    if (::sync_file_range(*fd_, 0, 0, kWriteAndWait) != 0 && errno != ENOSYS) {
      return failed(Kind::kIo, "write", path_);
    }
    ::posix_fadvise(*fd_, 0, 0, POSIX_FADV_DONTNEED);
    return {};
  }

  Result<> sync() override {
    if (::fdatasync(*fd_) != 0) return failed(Kind::kIo, "sync", path_);
    return {};
  }

 private:
  Descriptor fd_;
  std::optional<Descriptor> direct_;
  std::string path_;
};

class PosixDisk final : public Disk {
 public:
  PosixDisk(fs::path path, Descriptor fd, Access access)
      : path_(std::move(path)), fd_(std::move(fd)), access_(access) {}

  std::string path_of(std::string_view name) const override {
    return name.empty() ? path_ : path_ / name;
  }

  Result<std::vector<std::string>> list() override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator at(path_, error), end; !error && at != end; at.increment(error)) {
      std::error_code unreadable;  // Such as lost+found.
      if (at->is_directory(unreadable) && fs::is_empty(*at, unreadable)) continue;
      names.push_back(at->path().filename());
    }
    if (error) return failed(Kind::kIo, "list", path_.native(), error.value());
    std::ranges::sort(names);
    return names;
  }

  Result<std::unique_ptr<File>> open(const std::string& name) override {
    return PosixFile::open(path_of(name), access_ == Access::kWrite ? O_RDWR : O_RDONLY);
  }

  Result<std::unique_ptr<File>> create(const std::string& name) override {
    return PosixFile::open(path_of(name), O_RDWR | O_CREAT | O_TRUNC);
  }

  Result<> rename(const std::string& from, const std::string& to) override {
    if (::renameat(*fd_, from.c_str(), *fd_, to.c_str()) == 0) return {};
    const int error = errno;
    return failed(kind_of(error), "rename", path_of(from), error);
  }

  Result<> remove(const std::string& name) override {
    const Descriptor file(
        ::openat(*fd_, name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (::unlinkat(*fd_, name.c_str(), 0) != 0 && errno != ENOENT) {
      const int error = errno;
      return failed(Kind::kIo, "remove", path_of(name), error);
    }
    return file ? free_gradually(*file) : Result<>();
  }

  Result<> sync() override {
    if (::fsync(*fd_) != 0) return failed(Kind::kIo, "sync", path_.native());
    return {};
  }

 private:
  // A file system that discards what is freed holds up the log's syncs meanwhile.
  Result<> free_gradually(int file) {
    constexpr off_t kStep = off_t{2} << 20;
    off_t size = ::lseek(file, 0, SEEK_END);
    if (size <= kStep || !is_last_reference(file)) return {};
    QFS_TRY(sync());  // Or a crash could bring the name back, with part of the file.
    while (size > kStep && ::ftruncate(file, size -= kStep) == 0) {
    }
    return {};
  }

  fs::path path_;
  Descriptor fd_;
  Access access_;
};

Descriptor open_folder(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

// Durably: a directory that a crash takes away would look like a new member's.
Result<> make_folder(const fs::path& path, mode_t mode) {
  if (::access(path.c_str(), F_OK) == 0) return {};
  if (path.has_relative_path()) QFS_TRY(make_folder(path.parent_path(), 0755));
  if (::mkdir(path.c_str(), mode) != 0 && errno != EEXIST) {
    return failed(Kind::kRefused, "create the directory", path.native());
  }
  const Descriptor parent = open_folder(path.parent_path());
  if (parent && ::fsync(*parent) != 0)
    return failed(Kind::kIo, "sync the parent of", path.native());
  return {};
}

Result<std::shared_ptr<Disk>> open_directory(const fs::path& given, Access access) {
  std::error_code error;
  fs::path path = fs::absolute(given, error);
  if (error) return failed(Kind::kRefused, "find the directory", given.native(), error.value());
  if (!path.has_filename()) path = path.parent_path();
  const bool writes = access == Access::kWrite;
  if (writes) QFS_TRY(make_folder(path, 0700));
  Descriptor fd = open_folder(path);
  if (!fd) return failed(Kind::kRefused, "open the directory", path.native());
  if (writes && ::faccessat(*fd, ".", W_OK | X_OK, AT_EACCESS) != 0) {
    return failed(Kind::kRefused, "write to the directory", path.native());
  }
  if (::flock(*fd, (writes ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return failed(Kind::kRefused, "lock the directory", path.native());
    return refusal(path.string() + " is locked: it is in use by another quorumd or quorumctl");
  }
  return std::make_shared<PosixDisk>(std::move(path), std::move(fd), access);
}

}  // namespace

Result<Directories> open_directories(const fs::path& data, const fs::path& log, Access access) {
  const auto data_disk = open_directory(data, access);
  QFS_TRY(data_disk);
  std::error_code absent;
  if (log.empty() || fs::equivalent(data, log, absent)) return Directories{*data_disk, *data_disk};
  const auto log_disk = open_directory(log, access);
  QFS_TRY(log_disk);
  return Directories{*data_disk, *log_disk};
}

Result<consensus::SnapshotInfo> read_snapshot_file(const fs::path& file, const ChunkSink& sink) {
  const auto opened = PosixFile::open(file, O_RDONLY);
  QFS_TRY(opened);
  return read_snapshot(**opened, file.native(), sink);
}

}  // namespace qfs::storage
