#pragma once

// How the names of znodes and the names of files map onto each other.

#include <cstdint>
#include <string>
#include <string_view>

namespace qfs::vfs {

// Receipts, lock queues and directory settings are children of this znode.
inline constexpr std::string_view kHomePath = "/.quorumfs";
// The child that is made and deleted in one multi, to make its parent a directory for good.
inline constexpr std::string_view kPinName = ".quorumfs-pin";
inline constexpr std::string_view kDataName = ".data";
inline constexpr size_t kMaxFileName = 255;

enum class Role : uint8_t { kZnode, kData, kLock, kEvents };

struct ParsedName {
  Role role = Role::kZnode;
  std::string name;        // The znode's; if `shortened`, only its beginning.
  bool shortened = false;  // The rest must be found among the parent's children.
  bool hidden = false;     // It is the plain name of kHomePath.
};

// A reserved name gains a `%`, and so does one that looks as if it had. A name that is too long
// ends in `%%` and a hash. `at_top` says that the parent is the ensemble's real root.
std::string file_name(std::string_view znode_name, bool at_top);
ParsedName parse_file_name(std::string_view name, bool at_top);

// The child of kHomePath that holds one kind of thing about a znode.
std::string home_path(std::string_view kind, std::string_view path);

}  // namespace qfs::vfs
