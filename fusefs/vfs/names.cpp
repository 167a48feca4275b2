#include "fusefs/vfs/names.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>

namespace qfs::vfs {
namespace {

constexpr size_t kKeptBytes = 200;
constexpr size_t kHashDigits = 32;
constexpr std::string_view kHashMark = "%%";

bool is_reserved_but_for_escapes(std::string_view name, bool at_top) {
  if (!name.starts_with('.')) return false;
  name = name.substr(0, name.find_last_not_of('%') + 1);
  return name == kDataName || name == ".lock" || name == ".events" ||
         (at_top && name == kHomePath.substr(1));
}

bool looks_shortened(std::string_view name) {
  constexpr size_t kTail = kHashMark.size() + kHashDigits;
  constexpr size_t kLongestCharacter = 3;
  if (name.size() <= kKeptBytes - kLongestCharacter + kTail) return false;
  const std::string_view tail = name.substr(name.size() - kTail);
  return tail.starts_with(kHashMark) &&
         tail.find_first_not_of("0123456789abcdef", kHashMark.size()) == std::string_view::npos;
}

std::string shorten(std::string_view name) {
  size_t kept = kKeptBytes;
  while ((name[kept] & 0xC0) == 0x80) --kept;  // Do not split a character.
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  SHA256(reinterpret_cast<const unsigned char*>(name.data()), name.size(), hash.data());
  return fmt::format("{}{}{:02x}", name.substr(0, kept), kHashMark,
                     fmt::join(hash.begin(), hash.begin() + kHashDigits / 2, ""));
}

}  // namespace

std::string file_name(std::string_view znode_name, bool at_top) {
  std::string name(znode_name);
  if (is_reserved_but_for_escapes(name, at_top)) name += '%';
  return name.size() > kMaxFileName || looks_shortened(name) ? shorten(znode_name) : name;
}

ParsedName parse_file_name(std::string_view name, bool at_top) {
  ParsedName parsed{.name = std::string(name)};
  if (name == kDataName) {
    parsed.role = Role::kData;
  } else if (name == ".lock") {
    parsed.role = Role::kLock;
  } else if (name == ".events") {
    parsed.role = Role::kEvents;
  } else if (is_reserved_but_for_escapes(name, at_top)) {
    parsed.hidden = !name.ends_with('%');
    if (!parsed.hidden) parsed.name.pop_back();
  } else if (looks_shortened(name)) {
    parsed.shortened = true;
    parsed.name.resize(name.size() - kHashMark.size() - kHashDigits);
  }
  return parsed;
}

std::string home_path(std::string_view kind, std::string_view path) {
  std::string result = fmt::format("{}/{}", kHomePath, kind);
  for (const char byte : path) {
    if (byte == '/') {
      result += "%2F";
    } else if (byte == '%') {
      result += "%25";
    } else {
      result += byte;
    }
  }
  return result;
}

}  // namespace qfs::vfs
