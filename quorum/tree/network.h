#pragma once

// The ids of the `ip` scheme: an IPv4 or IPv6 address, with or without a prefix length.

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

namespace qfs::tree {

struct Network {
  uint8_t size = 0;  // 32 or 128 bits.
  uint8_t prefix = 0;
  std::array<uint8_t, 16> address{};  // Zero after the prefix.

  Network widened_to(uint8_t shorter_prefix) const;
  auto operator<=>(const Network&) const = default;
};

std::optional<Network> parse_network(std::string_view text);

}  // namespace qfs::tree
