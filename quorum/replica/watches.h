#pragma once

// Who watches which path. Setting, firing and removing a watch each take constant time.

#include <boost/container/small_vector.hpp>
#include <map>

#include "quorum/replica/client.h"

namespace qfs::replica {

using WatchKinds = uint8_t;  // A set of WatchKind.

template <class... Kinds>
constexpr WatchKinds set_of(Kinds... kinds) {
  return static_cast<WatchKinds>(((1U << static_cast<unsigned>(kinds)) | ...));
}

inline constexpr WatchKinds kEveryKind =
    set_of(WatchKind::kData, WatchKind::kChild, WatchKind::kPersistent, WatchKind::kRecursive);

struct WatchedPath {
  struct Watcher {
    Client* client;
    WatchKinds kinds;
  };
  std::string path;
  boost::container::small_vector<Watcher, 1> watchers;
  size_t data_watches = 0;
};

class Watches {
 public:
  void add(Client& client, std::string_view path, WatchKind kind);
  bool has(const Client& client, std::string_view path, WatchKinds kinds) const;
  void remove(Client& client, std::string_view path, WatchKinds kinds);
  void remove_all(Client& client);

  // Fills `clients` with those to be told, each once, and uses up their one-shot watches.
  void trigger(wire::EventType type, std::string_view path, std::vector<Client*>& clients);

  size_t size() const { return count_; }
  static size_t weight_of(std::string_view path) { return path.size() + 100; }
  size_t bytes() const { return bytes_; }
  const WatchSummary& summary() const { return summary_; }
  void for_each(const std::function<void(const WatchReport&)>& visit) const;

 private:
  WatchedPath* find(std::string_view path) const;
  void collect(WatchedPath* watched, WatchKinds kinds, std::vector<Client*>& clients);
  void clear_kinds(WatchedPath& watched, uint32_t place, WatchKinds kinds);
  void set_kinds(WatchedPath& watched, WatchedPath::Watcher& watcher, WatchKinds kinds);
  void drop_if_unwatched(WatchedPath& watched);

  boost::unordered_flat_map<std::string_view, std::unique_ptr<WatchedPath>> paths_;
  // How many recursive watches there are on paths of each length. Only ancestors of those lengths
  // are looked up, so a deep path costs no more than a shallow one.
  std::map<size_t, size_t> recursive_lengths_;
  size_t count_ = 0;
  size_t bytes_ = 0;
  WatchSummary summary_;  // Kept as it goes, since anyone may ask for it at any rate.
  uint64_t event_ = 0;
};

}  // namespace qfs::replica
