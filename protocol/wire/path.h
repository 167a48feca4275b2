#pragma once

#include <string>
#include <string_view>

namespace qfs::wire {

// ZooKeeper's rule: absolute, with no empty, `.` or `..` component, in UTF-8 without control
// characters, private-use characters or anything from U+FFF0 up.
bool is_valid_path(std::string_view path);
bool is_valid_name(std::string_view name);

// These two take a path that holds a slash. The root is its own parent, and its name is empty.
inline std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == 0 ? 1 : slash);
}
inline std::string_view name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string child_path(std::string_view parent, std::string_view name);

// Whether `path` is `ancestor` or lies below it.
bool is_within(std::string_view path, std::string_view ancestor);

}  // namespace qfs::wire
