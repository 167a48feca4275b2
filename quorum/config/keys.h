#pragma once

// Typed access to one file's properties. It remembers the first error, so that a reader can go
// through its keys without checking each, and which keys nobody asked for.

#include <chrono>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "quorum/config/properties.h"

namespace qfs::config {

class Keys {
 public:
  static constexpr int64_t kLargestInt = std::numeric_limits<int32_t>::max();

  // The last duplicate wins. `zookeeper.KEY`, as a JVM flag spells it, means KEY.
  Keys(std::string file, std::vector<Property> properties);

  bool has(std::string_view key) const { return entries_.contains(key); }
  std::vector<std::string> starting_with(std::string_view prefix) const;
  std::vector<std::string> unused() const;

  // Each leaves `value` as it is if the key is absent.
  void read(std::string_view key, std::string& value);
  void read(std::string_view key, bool& value);
  void read(std::string_view key, std::chrono::milliseconds& value, int64_t min = 1);
  template <std::integral Number>
  void read(std::string_view key, Number& value, int64_t min, int64_t max = kLargestInt) {
    if (const auto given = number(key, min, max)) value = static_cast<Number>(*given);
  }

  std::string text(std::string_view key);  // Empty if absent.
  bool flag(std::string_view key, bool otherwise = false);
  std::vector<std::string> list(std::string_view key);  // Split at commas.

  void fail(std::string_view key, std::string_view why);
  void fail(std::string_view why);
  const Result<>& status() const { return status_; }

 private:
  struct Entry {
    std::string value;
    size_t line = 0;
    bool used = false;
  };

  const std::string* take(std::string_view key);
  std::optional<int64_t> number(std::string_view key, int64_t min, int64_t max);

  std::string file_;
  std::map<std::string, Entry, std::less<>> entries_;
  Result<> status_;
};

}  // namespace qfs::config
