#include "quorum/admin/version.h"

#include <fmt/chrono.h>

#include <ctime>

namespace qfs::admin {

const std::string& version() {
  static const std::string kVersion = [] {
    std::tm built{};
    strptime(__DATE__, "%b %d %Y", &built);
    return fmt::format("3.9.5-quorumfs-{}, built on {:%F} 00:00 UTC", QUORUMFS_VERSION, built);
  }();
  return kVersion;
}

}  // namespace qfs::admin
