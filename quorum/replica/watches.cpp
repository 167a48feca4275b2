#include "quorum/replica/watches.h"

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

}  // namespace

WatchedPath* Watches::find(std::string_view path) const {
  const auto found = paths_.find(path);
  return found != paths_.end() ? found->second.get() : nullptr;
}

void Watches::add(Client& client, std::string_view path, WatchKind kind) {
  if (client.is_closed()) return;
  WatchedPath* watched = find(path);
  if (watched == nullptr) {
    auto made = std::make_unique<WatchedPath>(WatchedPath{std::string(path)});
    watched = made.get();
    paths_.emplace(watched->path, std::move(made));
  }
  const auto [place, is_new] = client.watches.try_emplace(watched, watched->watchers.size());
  if (is_new) watched->watchers.push_back({&client, 0});
  WatchedPath::Watcher& watcher = watched->watchers[place->second];
  if ((watcher.kinds & set_of(kind)) != 0) return;
  set_kinds(*watched, watcher, watcher.kinds | set_of(kind));
  ++count_;
  bytes_ += weight_of(path);
  if (kind == kRecursive) ++recursive_lengths_[path.size()];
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

void Watches::remove_all(Client& client) {
  for (const auto& [watched, place] : std::exchange(client.watches, {})) {
    clear_kinds(*watched, place, kEveryKind);
    drop_if_unwatched(*watched);
  }
}

void Watches::clear_kinds(WatchedPath& watched, uint32_t place, WatchKinds kinds) {
  auto& watcher = watched.watchers[place];
  const WatchKinds cleared = watcher.kinds & kinds;
  set_kinds(watched, watcher, watcher.kinds ^ cleared);
  const auto count = static_cast<size_t>(std::popcount(cleared));
  count_ -= count;
  bytes_ -= count * weight_of(watched.path);
  if ((cleared & set_of(kRecursive)) != 0 && --recursive_lengths_[watched.path.size()] == 0) {
    recursive_lengths_.erase(watched.path.size());
  }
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
  if (watched.watchers.empty()) paths_.erase(paths_.find(watched.path));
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
  if (type == wire::EventType::kChildrenChanged) return;
  for (const auto& [length, count] : recursive_lengths_) {
    if (length >= path.size()) break;
    if (length == 1 || path[length] == '/') {
      collect(find(path.substr(0, length)), set_of(kRecursive), clients);
    }
  }
}

void Watches::for_each(const std::function<void(const WatchReport&)>& visit) const {
  for (const auto& [path, watched] : paths_) {
    for (const auto& [client, kinds] : watched->watchers) {
      for (const WatchKind kind : {kData, kChild, kPersistent, kRecursive}) {
        if ((kinds & set_of(kind)) != 0) visit({path, client->caller.session, kind});
      }
    }
  }
}

}  // namespace qfs::replica
