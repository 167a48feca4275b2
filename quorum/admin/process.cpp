#include "quorum/admin/process.h"

#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <fstream>

namespace qfs::admin {

namespace fs = std::filesystem;

size_t open_files() {
  std::error_code error;
  return std::distance(fs::directory_iterator("/proc/self/fd", error), {});
}

size_t max_open_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

size_t resident_bytes() {
  size_t total_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * getpagesize();
}

size_t machine_memory_bytes() { return sysconf(_SC_PHYS_PAGES) * getpagesize(); }

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

std::string user_name() {
  static const std::string kName = [] {
    const passwd* user = getpwuid(geteuid());
    return user != nullptr ? std::string(user->pw_name) : std::to_string(geteuid());
  }();
  return kName;
}

uint64_t directory_bytes(const fs::path& directory) {
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator entry(directory, error); entry != fs::end(entry);
       entry.increment(error)) {
    const uint64_t size = entry->file_size(error);
    if (!error) total += size;
  }
  return total;
}

uint64_t free_bytes(const fs::path& directory) {
  std::error_code error;
  const fs::space_info space = fs::space(directory, error);
  return error ? 0 : space.available;
}

}  // namespace qfs::admin
