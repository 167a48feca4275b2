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
  size_t remove_some(Client& client, size_t most);  // Returns on how many paths.

  // Fills `clients` with those to be told, each once, and uses up their one-shot watches.
  void trigger(wire::EventType type, std::string_view path, std::vector<Client*>& clients);

  size_t size() const { return count_; }
  size_t bytes() const { return bytes_; }
  const WatchSummary& summary() const { return summary_; }
  void for_each(const std::function<void(const WatchReport&)>& visit) const;

 private:
  using Paths = boost::unordered_flat_map<std::string_view, std::unique_ptr<WatchedPath>>;

  static size_t weight_of(std::string_view path) { return path.size() + 100; }
  size_t shard_of(std::string_view path) const;
  WatchedPath* find(std::string_view path) const;
  void count_recursive(std::string_view path, int change);
  void collect(WatchedPath* watched, WatchKinds kinds, std::vector<Client*>& clients);
  void clear_kinds(WatchedPath& watched, uint32_t place, WatchKinds kinds);
  void set_kinds(WatchedPath& watched, WatchedPath::Watcher& watcher, WatchKinds kinds);
  void drop_if_unwatched(WatchedPath& watched);

  std::array<Paths, 64> shards_;  // So that growing one takes no noticeable pause.
  // How many recursive watches there are, by their path's length and by its fingerprint. One pass
  // over a path gives the fingerprints of all its ancestors, and only those found are looked up.
  std::map<size_t, int64_t> recursive_lengths_;
  boost::unordered_flat_map<uint32_t, int64_t> recursive_fingerprints_;
  size_t count_ = 0;
  size_t bytes_ = 0;
  WatchSummary summary_;  // Kept as it goes, since anyone may ask for it at any rate.
  uint64_t event_ = 0;
};

}  // namespace qfs::replica
