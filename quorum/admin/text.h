#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace qfs::admin {

// Clients choose paths and names, and must not be able to forge a line or a field with one.
inline std::string printable(std::string_view text) {
  std::string shown;
  for (const unsigned char byte : text) {
    if (byte < ' ' || byte == 0x7f) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += static_cast<char>(byte);
    }
  }
  return shown;
}

// Session ids, zxids and xids may be negative; ZooKeeper prints their bits.
inline std::string hex(int64_t number) {
  return fmt::format("{:#x}", static_cast<uint64_t>(number));
}

}  // namespace qfs::admin
