#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "protocol/wire/records.h"

namespace qfs::client {

// What a request does to the watches on a path, once it is answered.
struct WatchChange {
  enum Kind : uint8_t { kData = 1, kExist = 2, kChild = 4, kPersistent = 8, kRecursive = 16 };

  std::string path;
  uint8_t add = 0;
  uint8_t add_if_missing = 0;
  uint8_t remove = 0;
};

// The watches that the server holds for this client, so that the next server can be given them.
class Watches {
 public:
  void apply(const WatchChange& change, wire::Error outcome);
  void on_event(wire::EventType type, std::string_view path);
  void clear() { kinds_.clear(); }

  // Appends setWatches frames, each well under a server's size limit, and returns their number.
  size_t write_restore(wire::Zxid seen, wire::Buffer& out) const;

 private:
  void remove(const std::string& path, uint8_t kinds);

  std::unordered_map<std::string, uint8_t> kinds_;
};

}  // namespace qfs::client
