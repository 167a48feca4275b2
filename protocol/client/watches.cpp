#include "protocol/client/watches.h"

namespace qfs::client {

using enum WatchChange::Kind;

void Watches::apply(const WatchChange& change, wire::Error outcome) {
  const bool succeeded = outcome == wire::Error::kOk;
  if (succeeded && change.add != 0) kinds_[change.path] |= change.add;
  if (outcome == wire::Error::kNoNode && change.add_if_missing != 0) {
    kinds_[change.path] |= change.add_if_missing;
  }
  if (change.remove != 0 && (succeeded || outcome == wire::Error::kNoWatcher)) {
    remove(change.path, change.remove);
  }
}

void Watches::on_event(wire::EventType type, std::string_view path) {
  switch (type) {
    case wire::EventType::kCreated:
    case wire::EventType::kDataChanged: return remove(std::string(path), kData | kExist);
    case wire::EventType::kDeleted: return remove(std::string(path), kData | kExist | kChild);
    case wire::EventType::kChildrenChanged: return remove(std::string(path), kChild);
  }
}

void Watches::remove(const std::string& path, uint8_t kinds) {
  const auto entry = kinds_.find(path);
  if (entry == kinds_.end()) return;
  entry->second &= ~kinds;
  if (entry->second == 0) kinds_.erase(entry);
}

size_t Watches::write_restore(wire::Zxid seen, wire::Buffer& out) const {
  constexpr size_t kPieceSize = size_t{128} << 10;
  size_t pieces = 0;
  for (auto entry = kinds_.begin(); entry != kinds_.end(); ++pieces) {
    wire::SetWatchesRequest once{seen};
    wire::PersistentWatches lasting;
    for (size_t size = 0; entry != kinds_.end() && size < kPieceSize; ++entry) {
      const auto list = [&](uint8_t kind, std::vector<std::string_view>& paths) {
        if ((entry->second & kind) == 0) return;
        paths.emplace_back(entry->first);
        size += sizeof(int32_t) + entry->first.size();
      };
      list(kData, once.data);
      list(kExist, once.exist);
      list(kChild, once.child);
      list(kPersistent, lasting.persistent);
      list(kRecursive, lasting.recursive);
    }
    wire::Writer writer(out);
    // Servers before 3.6 lack setWatches2.
    if (lasting.persistent.empty() && lasting.recursive.empty()) {
      writer.frame(wire::RequestHeader{wire::kSetWatchesXid, wire::Op::kSetWatches}, once);
    } else {
      writer.frame(wire::RequestHeader{wire::kSetWatchesXid, wire::Op::kSetWatches2}, once,
                   lasting);
    }
  }
  return pieces;
}

}  // namespace qfs::client
