#include "protocol/wire/path.h"

#include <cstdint>

namespace qfs::wire {
namespace {

// The length of the allowed non-ASCII character at the start of `text`, or 0.
size_t allowed_wide_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0xC0 || lead >= 0xF0) return 0;
  const size_t length = lead < 0xE0 ? 2 : 3;
  if (text.size() < length) return 0;
  uint32_t code = lead & (length == 2 ? 0x1FU : 0x0FU);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3FU);
  }
  const uint32_t lowest = length == 2 ? 0xA0 : 0x800;
  const bool refused = code < lowest || (code >= 0xD800 && code <= 0xF8FF) || code >= 0xFFF0;
  return refused ? 0 : length;
}

}  // namespace

bool is_valid_name(std::string_view name) {
  if (name.empty() || name == "." || name == "..") return false;
  for (size_t at = 0; at < name.size();) {
    const auto byte = static_cast<uint8_t>(name[at]);
    if (byte >= 0x20 && byte < 0x7F && byte != '/') {
      ++at;
    } else if (const size_t length = allowed_wide_character(name.substr(at))) {
      at += length;
    } else {
      return false;
    }
  }
  return true;
}

bool is_valid_path(std::string_view path) {
  if (!path.starts_with('/')) return false;
  if (path.size() == 1) return true;
  for (size_t start = 1;;) {
    const size_t end = path.find('/', start);
    if (!is_valid_name(path.substr(start, end - start))) return false;
    if (end == std::string_view::npos) return true;
    start = end + 1;
  }
}

std::string child_path(std::string_view parent, std::string_view name) {
  std::string path(parent);
  if (parent != "/") path += '/';
  return path.append(name);
}

bool is_within(std::string_view path, std::string_view ancestor) {
  return path.starts_with(ancestor) &&
         (ancestor == "/" || path.size() == ancestor.size() || path[ancestor.size()] == '/');
}

}  // namespace qfs::wire
