#include "fusefs/vfs/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/kcmp.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <string>

namespace qfs::vfs {
namespace {

// Empty if it cannot be read.
std::string read_proc(pid_t thread, std::string_view name) {
  const int file = open(fmt::format("/proc/{}/{}", thread, name).c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::string text(8192, '\0');
  text.resize(std::max<ssize_t>(0, read(file, text.data(), text.size())));
  close(file);
  return text;
}

std::optional<uint64_t> status_field(const std::string& status, std::string_view name, int base) {
  const std::string label = fmt::format("\n{}:", name);
  const size_t at = status.find(label);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoull(status.c_str() + at + label.size(), nullptr, base);
}

// The number that follows `skipped` words.
uint64_t word_after(const std::string& text, size_t from, int skipped, int base) {
  for (; skipped > 0 && from != std::string::npos; --skipped) from = text.find(' ', from + 1);
  return from == std::string::npos ? 0 : std::strtoull(text.c_str() + from, nullptr, base);
}

void count_descriptor(int directory, const char* link, const FileIdentity& file,
                      Descriptors& found) {
  struct statx info{};
  if (statx(directory, link, AT_STATX_DONT_SYNC, STATX_INO, &info) != 0 ||
      makedev(info.stx_dev_major, info.stx_dev_minor) != file.device ||
      (info.stx_ino != file.number && info.stx_ino != file.former_number)) {
    return;
  }
  // The link's own mode says how the file was opened.
  if (statx(directory, link, AT_SYMLINK_NOFOLLOW, STATX_MODE, &info) != 0) return;
  ++found.all;
  if ((info.stx_mode & S_IWUSR) != 0) ++found.writable;
}

constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

}  // namespace

std::optional<Descriptors> count_descriptors(pid_t thread, const FileIdentity& file) {
  if (thread == 0) return std::nullopt;
  const int directory =
      open(fmt::format("/proc/{}/fd", thread).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) {
    // An exiting process has no descriptors left, but only root may look.
    if (errno == ENOENT || is_exiting(thread)) return Descriptors{};
    return std::nullopt;
  }
  Descriptors found;
  alignas(dirent64) std::array<char, 4096> buffer;
  for (ssize_t size = 0; (size = getdents64(directory, buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&buffer[at]);
      at += entry->d_reclen;
      if (entry->d_name[0] != '.') count_descriptor(directory, entry->d_name, file, found);
    }
  }
  close(directory);
  return found;
}

bool writes_standard_output_to(pid_t thread, const FileIdentity& file) {
  Descriptors found;
  count_descriptor(AT_FDCWD, fmt::format("/proc/{}/fd/1", thread).c_str(), file, found);
  return found.writable > 0;
}

pid_t process_of(pid_t thread) {
  return static_cast<pid_t>(status_field(read_proc(thread, "status"), "Tgid", 10).value_or(thread));
}

pid_t parent_process(pid_t thread) {
  return static_cast<pid_t>(status_field(read_proc(thread, "status"), "PPid", 10).value_or(0));
}

pid_t newest_pid() {
  static const int file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
  std::string text(128, '\0');
  if (pread(file, text.data(), text.size() - 1, 0) <= 0) return 0;
  return static_cast<pid_t>(word_after(text, 0, 4, 10));
}

bool share_memory(pid_t one, pid_t other) {
  return syscall(SYS_kcmp, one, other, KCMP_VM, 0, 0) == 0;
}

bool is_exiting(pid_t thread) {
  constexpr uint64_t kExiting = 0x4;  // PF_EXITING
  const std::string stat = read_proc(thread, "stat");
  return stat.empty() || (word_after(stat, stat.rfind(')'), 7, 10) & kExiting) != 0;
}

bool has_urgent_signal(pid_t thread, bool stopping_is_urgent) {
  constexpr uint64_t kRoutine = signal_bit(SIGCHLD) | signal_bit(SIGWINCH) | signal_bit(SIGURG) |
                                signal_bit(SIGPROF) | signal_bit(SIGCONT);
  const uint64_t stops = stopping_is_urgent ? 0 : signal_bit(SIGTSTP) | signal_bit(SIGSTOP);
  const std::string status = read_proc(thread, "status");
  const auto own = status_field(status, "SigPnd", 16);
  if (!own) return true;
  const uint64_t pending = *own | status_field(status, "ShdPnd", 16).value_or(0);
  return (pending & ~status_field(status, "SigBlk", 16).value_or(0) & ~kRoutine & ~stops) != 0;
}

bool is_creating_exclusively(pid_t thread) {
  std::string call = read_proc(thread, "syscall");
  // It has sent its request, and is about to sleep.
  for (int tries = 0; call.starts_with("running") && tries < 200; ++tries) {
    usleep(50);
    call = read_proc(thread, "syscall");
  }
  if (call.empty()) {  // That file takes the right to trace. These three matter most.
    const std::string program = read_proc(thread, "comm");
    return program == "cp\n" || program == "mv\n" || program == "tar\n";
  }
  const long number = std::strtol(call.c_str(), nullptr, 10);
#ifdef SYS_open
  if (number == SYS_open) return (word_after(call, 0, 2, 16) & O_EXCL) != 0;
#endif
  return number == SYS_openat && (word_after(call, 0, 3, 16) & O_EXCL) != 0;
}

}  // namespace qfs::vfs
