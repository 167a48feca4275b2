#include "quorum/replica/watches.h"

#include <ranges>

#include "quorum/tree/hash.h"

namespace qfs::replica {
namespace {

using enum WatchKind;

constexpr WatchKinds kOneShot = set_of(kData, kChild);
constexpr WatchKinds kOfData = set_of(kData, kPersistent, kRecursive);

WatchKinds fired_by(wire::EventType type) {
  if (type == wire::EventType::kDeleted) return kEveryKind;
  if (type == wire::EventType::kChildrenChanged) return set_of(kChild, kPersistent);
  return set_of(kData, kPersistent, kRecursive);
}

// Calls visit(length, fingerprint) for "/" and each deeper ancestor, and then for `path` itself,
// as long as it returns true.
template <class Visit>
void walk_down(std::string_view path, Visit visit) {
  uint32_t fingerprint = 0;
  for (size_t start = 0, end = 1; visit(end, fingerprint) && end < path.size();) {
    start = end;
    end = std::min(path.find('/', start + 1), path.size());
    fingerprint = tree::secret_hash(path.substr(start, end - start), fingerprint) >> 32;
  }
}

}  // namespace

// The first gets twice the share of the last, or they would all grow at the same moment.
size_t Watches::shard_of(std::string_view path) const {
  constexpr uint64_t kOne = uint64_t{1} << 16;
  const uint64_t even = tree::stable_hash(path) % kOne;
  return shards_.size() * even * (2 * kOne + even) / (3 * kOne * kOne);
}

WatchedPath* Watches::find(std::string_view path) const {
  const Paths& paths = shards_[shard_of(path)];
  const auto found = paths.find(path);
  return found != paths.end() ? found->second.get() : nullptr;
}

void Watches::count_recursive(std::string_view path, int change) {
  uint32_t own = 0;
  walk_down(path, [&](size_t, uint32_t fingerprint) {
    own = fingerprint;
    return true;
  });
  const auto count = [change](auto& counts, auto key) {
    counts[key] += change;
    if (counts[key] == 0) counts.erase(key);
  };
  count(recursive_fingerprints_, own);
  count(recursive_lengths_, path.size());
}

void Watches::add(Client& client, std::string_view path, WatchKind kind) {
  if (client.is_closed()) return;
  WatchedPath* watched = find(path);
  if (watched == nullptr) {
    auto made = std::make_unique<WatchedPath>(WatchedPath{std::string(path)});
    watched = made.get();
    shards_[shard_of(path)].emplace(watched->path, std::move(made));
  }
  const auto [place, is_new] = client.watches.try_emplace(watched, watched->watchers.size());
  if (is_new) watched->watchers.push_back({&client, 0});
  WatchedPath::Watcher& watcher = watched->watchers[place->second];
  if ((watcher.kinds & set_of(kind)) != 0) return;
  set_kinds(*watched, watcher, watcher.kinds | set_of(kind));
  ++count_;
  bytes_ += weight_of(path);
  client.watch_bytes += weight_of(path);
  if (kind == kRecursive) count_recursive(path, 1);
}

bool Watches::has(const Client& client, std::string_view path, WatchKinds kinds) const {
  const auto place = client.watches.find(find(path));
  return place != client.watches.end() &&
         (place->first->watchers[place->second].kinds & kinds) != 0;
}

void Watches::remove(Client& client, std::string_view path, WatchKinds kinds) {
  const auto place = client.watches.find(find(path));
  if (place == client.watches.end()) return;
  WatchedPath& watched = *place->first;
  clear_kinds(watched, place->second, kinds);
  drop_if_unwatched(watched);
}

size_t Watches::remove_some(Client& client, size_t most) {
  const size_t count = std::min(most, client.watches.size());
  auto next = client.watches.begin();
  for (size_t left = count; left > 0; --left) {
    const auto [watched, place] = *next++;
    clear_kinds(*watched, place, kEveryKind);
    drop_if_unwatched(*watched);
  }
  return count;
}

void Watches::clear_kinds(WatchedPath& watched, uint32_t place, WatchKinds kinds) {
  auto& watcher = watched.watchers[place];
  const WatchKinds cleared = watcher.kinds & kinds;
  set_kinds(watched, watcher, watcher.kinds ^ cleared);
  const auto count = static_cast<size_t>(std::popcount(cleared));
  count_ -= count;
  bytes_ -= count * weight_of(watched.path);
  watcher.client->watch_bytes -= count * weight_of(watched.path);
  if ((cleared & set_of(kRecursive)) != 0) count_recursive(watched.path, -1);
  if (watcher.kinds != 0) return;

  watcher.client->watches.erase(&watched);
  watcher = watched.watchers.back();
  if (place + 1 < watched.watchers.size()) watcher.client->watches[&watched] = place;
  watched.watchers.pop_back();
}

void Watches::set_kinds(WatchedPath& watched, WatchedPath::Watcher& watcher, WatchKinds kinds) {
  const bool was_counted = (std::exchange(watcher.kinds, kinds) & kOfData) != 0;
  if (was_counted == ((kinds & kOfData) != 0)) return;
  if (was_counted) {
    --summary_.watches;
    if (--watched.data_watches == 0) --summary_.paths;
    if (--watcher.client->data_watches == 0) --summary_.connections;
  } else {
    ++summary_.watches;
    if (watched.data_watches++ == 0) ++summary_.paths;
    if (watcher.client->data_watches++ == 0) ++summary_.connections;
  }
}

void Watches::drop_if_unwatched(WatchedPath& watched) {
  if (!watched.watchers.empty()) return;
  Paths& paths = shards_[shard_of(watched.path)];
  paths.erase(paths.find(watched.path));
}

void Watches::collect(WatchedPath* watched, WatchKinds kinds, std::vector<Client*>& clients) {
  if (watched == nullptr) return;
  // Backwards, because a watcher that leaves is replaced by the last one.
  for (auto place = static_cast<uint32_t>(watched->watchers.size()); place-- > 0;) {
    const auto [client, held] = watched->watchers[place];
    if ((held & kinds) == 0) continue;
    if (std::exchange(client->last_event, event_) != event_) clients.push_back(client);
    clear_kinds(*watched, place, kinds & kOneShot);
  }
  drop_if_unwatched(*watched);
}

void Watches::trigger(wire::EventType type, std::string_view path, std::vector<Client*>& clients) {
  ++event_;
  clients.clear();
  collect(find(path), fired_by(type), clients);
  if (type == wire::EventType::kChildrenChanged || recursive_lengths_.empty()) return;
  const size_t longest = recursive_lengths_.rbegin()->first;
  walk_down(path, [&](size_t length, uint32_t fingerprint) {
    if (length < path.size() && recursive_fingerprints_.contains(fingerprint)) {
      collect(find(path.substr(0, length)), set_of(kRecursive), clients);
    }
    return length < longest;
  });
}

void Watches::for_each(const std::function<void(const WatchReport&)>& visit) const {
  for (const auto& [path, watched] : std::views::join(shards_)) {
    for (const auto& [client, kinds] : watched->watchers) {
      for (const WatchKind kind : {kData, kChild, kPersistent, kRecursive}) {
        if ((kinds & set_of(kind)) != 0) visit({path, client->caller.session, kind});
      }
    }
  }
}

}  // namespace qfs::replica
