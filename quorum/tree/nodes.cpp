#include "quorum/tree/nodes.h"

#include <algorithm>
#include <limits>

#include "protocol/wire/path.h"
#include "quorum/tree/hash.h"

namespace qfs::tree {

using Kind = Lifetime::Kind;

NodeId Nodes::child(NodeId parent, std::string_view name) const {
  return by_name_.find(secret_hash(name, parent), [&](NodeId id) {
    prefetch(id);
    return records_[id]->parent == parent && records_[id]->name() == name;
  });
}

void Nodes::prefetch_child(NodeId parent, std::string_view name) const {
  by_name_.prefetch(secret_hash(name, parent));
}

NodeId Nodes::find(std::string_view path) const {
  if (!path.starts_with('/')) return 0;
  if (path.size() == 1) return kRoot;
  const size_t slash = path.rfind('/');
  const NodeId parent = find_folder(path.substr(0, slash));
  return parent == 0 ? 0 : child(parent, path.substr(slash + 1));
}

NodeId Nodes::find_parent(std::string_view path) const {
  const std::string_view parent = wire::parent_of(path);
  if (!parent.starts_with('/')) return 0;
  return parent.size() == 1 ? kRoot : find_folder(parent);
}

NodeId Nodes::find_folder(std::string_view path) const {
  if (path == last_folder_.path) return last_folder_.id;
  NodeId id = kRoot;
  for (size_t start = 1; start <= path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    id = child(id, {path.data() + start, end - start});
    if (id == 0) return 0;
    start = end + 1;
  }
  last_folder_.path = path;
  return last_folder_.id = id;
}

NodeId Nodes::next_sibling(NodeId id) const {
  const Record& record = *records_[id];
  return id == kRoot || record.next == first_child(record.parent) ? 0 : record.next;
}

NodeId Nodes::next_in_walk(NodeId id) const {
  NodeId next = first_child(id);
  for (; next == 0 && id != 0; id = parent(id)) next = next_sibling(id);
  return next;
}

std::vector<NodeId> Nodes::ephemerals(wire::SessionId owner) const {
  std::vector<NodeId> ids;
  if (const auto owned = by_owner_.find(owner); owned != by_owner_.end()) {
    for (const Extra& extra : owned->second.ephemerals) ids.push_back(extra.node);
  }
  return ids;
}

size_t Nodes::ephemeral_bytes(wire::SessionId owner) const {
  const auto owned = by_owner_.find(owner);
  return owned == by_owner_.end() ? 0 : owned->second.bytes;
}

void Nodes::sort_as_on_every_member(std::vector<NodeId>& ids) const {
  std::ranges::sort(ids, {}, [&](NodeId id) {
    return std::tuple(records_[id]->czxid, extra_of(parent(id)).path_hash, name(id));
  });
}

std::vector<NodeId> Nodes::lapsed(int64_t time_ms, size_t limit) const {
  std::vector<NodeId> ids;
  for (const auto& [time, id] : by_lapse_time_) {
    if (time >= time_ms || ids.size() == limit) break;
    ids.push_back(id);
  }
  return ids;
}

ChildHistory Nodes::history(NodeId id) const {
  const Record& record = *records_[id];
  return record.extra == 0 ? ChildHistory{record.czxid, 0} : extras_[record.extra].history;
}

Node Nodes::get(NodeId id) const {
  const Record& record = *records_[id];
  const Extra& extra = extra_of(id);
  return {.name = record.name(),
          .data = record.data(),
          .acl = record.acl,
          .czxid = record.czxid,
          .ctime = record.ctime,
          .revision = {record.mzxid, record.mtime, record.version},
          .history = history(id),
          .aversion = extra.aversion,
          .lifetime = extra.lifetime};
}

wire::Stat Nodes::stat(NodeId id) const {
  const Record& record = *records_[id];
  wire::Stat stat{.czxid = record.czxid,
                  .mzxid = record.mzxid,
                  .ctime = record.ctime,
                  .mtime = record.mtime,
                  .version = record.version,
                  .data_length = static_cast<int32_t>(record.data_bytes()),
                  .pzxid = record.czxid};
  if (record.extra == 0) return stat;
  const Extra& extra = extras_[record.extra];
  stat.cversion = static_cast<int32_t>(2 * extra.history.created - extra.children);
  stat.aversion = extra.aversion;
  stat.ephemeral_owner = extra.lifetime.kind == Kind::kEphemeral ? extra.lifetime.value : 0;
  stat.num_children = static_cast<int32_t>(extra.children);
  stat.pzxid = extra.history.pzxid;
  return stat;
}

Usage Nodes::usage(NodeId id) const {
  const Usage below = extra_of(id).below;
  return {below.count + 1, below.bytes + static_cast<int64_t>(records_[id]->data_bytes())};
}

bool Nodes::has_lapsed(NodeId id, int64_t time_ms) const {
  const auto time = lapse_time(extra_of(id));
  return time && *time < time_ms;
}

std::string Nodes::path(NodeId id) const {
  size_t size = 0;
  for (NodeId at = id; at != kRoot; at = parent(at)) size += 1 + name(at).size();
  std::string text(std::max<size_t>(size, 1), '/');
  for (NodeId at = id; at != kRoot; at = parent(at)) {
    size -= 1 + name(at).size();
    name(at).copy(text.data() + size + 1, name(at).size());
  }
  return text;
}

std::vector<std::string> Nodes::paths(const std::vector<NodeId>& ids) const {
  std::vector<std::string> all;
  all.reserve(ids.size());
  for (const NodeId id : ids) all.push_back(path(id));
  return all;
}

void Nodes::encode_children(NodeId id, wire::Buffer& out) const {
  const Extra& extra = extra_of(id);
  if (const std::string* list = extra.listed ? child_lists_.find(id) : nullptr) {
    out.append(*list);
    return;
  }
  const size_t start = out.size();
  wire::Writer writer(out);
  writer.write(extra.children);
  NodeId at = extra.first_child;
  for (uint32_t i = 0; i < extra.children; ++i, at = records_[at]->next) writer.write(name(at));
  if (extra.children >= ChildLists::kFewestChildren) {
    child_lists_.keep(id, out.view().substr(start));
    extra.listed = true;
  }
}

NodeId Nodes::insert(NodeId parent, const Node& node) {
  Extra* above = nullptr;
  if (parent != 0) {
    will_change(parent);
    above = &make_extra(parent);
  }
  const NodeId id = records_.add();
  auto* record = new (heap_.allocate(sizeof(Record) + node.name.size() + size_of(node.data)))
      Record{.czxid = node.czxid,
             .ctime = node.ctime,
             .parent = parent,
             .previous = id,
             .next = id,
             .acl = node.acl,
             .name_size = static_cast<uint32_t>(node.name.size())};
  node.name.copy(record->tail(), node.name.size());
  record->fill(node.data, node.revision);
  records_[id] = record;
  acls_.retain(node.acl);
  name_bytes_ += node.name.size();
  digest_ += digest_of(*record, above);
  if (above != nullptr) link(id, *above);

  if (node.is_special()) {
    Extra& extra = make_extra(id);
    extra.history = node.history;
    extra.aversion = node.aversion;
    extra.lifetime = node.lifetime;
    tally(extra, Tally::kIn);
    if (node.lifetime.kind == Kind::kEphemeral) {
      Owned& owned = by_owner_[node.lifetime.value];
      owned.ephemerals.push_back(extra);
      owned.bytes += kBytesPerEphemeral + extra.path_size;
      ++ephemeral_count_;
    }
  }
  if (observer_ != nullptr) observer_->after_insert(id);
  return id;
}

void Nodes::erase(NodeId id) {
  QFS_CHECK(id != kRoot && first_child(id) == 0);
  if (id == last_folder_.id) last_folder_ = {};
  Record* record = records_[id];
  will_change(id);
  if (record->extra != 0) {
    Extra& extra = extras_[record->extra];
    tally(extra, Tally::kOut);
    if (extra.lifetime.kind == Kind::kEphemeral) {
      Owned& owned = by_owner_.at(extra.lifetime.value);
      owned.ephemerals.erase(owned.ephemerals.iterator_to(extra));
      owned.bytes -= kBytesPerEphemeral + extra.path_size;
      if (owned.ephemerals.empty()) by_owner_.erase(extra.lifetime.value);
      --ephemeral_count_;
    }
    extras_.remove(record->extra);
  }
  will_change(record->parent);
  Extra& above = *extra_above(*record);
  unlink(id, above);
  digest_ -= digest_of(*record, &above);
  name_bytes_ -= record->name_size;
  acls_.release(record->acl);
  records_.remove(id);
  release(record);
}

void Nodes::set_data(NodeId id, wire::Data data, const Revision& revision) {
  will_change(id);
  Record* const old = records_[id];
  Extra* above = extra_above(*old);
  const Extra& extra = extra_of(id);
  const bool has_ttl = extra.lifetime.kind == Kind::kTtl;
  if (has_ttl) tally(extra, Tally::kOut);
  digest_ -= digest_of(*old, above);

  Record* record = old;
  if (const auto growth = static_cast<int64_t>(size_of(data) - old->data_bytes()); growth != 0) {
    add_usage(above, {0, growth});
    const size_t size = old->size() + growth;
    if (RecordHeap::room_for(size) != RecordHeap::room_for(old->size())) {
      record = records_[id] = new (heap_.allocate(size)) Record(*old);
      old->name().copy(record->tail(), old->name_size);
    }
  }
  record->fill(data, revision);

  digest_ += digest_of(*record, above);
  if (has_ttl) tally(extra, Tally::kIn);
  if (record != old) release(old);
}

void Nodes::set_acl(NodeId id, AclId acl, int32_t aversion) {
  will_change(id);
  Record& record = *records_[id];
  Extra& extra = make_extra(id);
  tally(extra, Tally::kOut);
  digest_ -= digest_of(record, extra.up);
  acls_.retain(acl);
  acls_.release(std::exchange(record.acl, acl));
  extra.aversion = aversion;
  digest_ += digest_of(record, extra.up);
  tally(extra, Tally::kIn);
}

void Nodes::set_history(NodeId id, const ChildHistory& history) {
  will_change(id);
  Extra& extra = make_extra(id);
  tally(extra, Tally::kOut);
  extra.history = history;
  tally(extra, Tally::kIn);
}

void Nodes::end_loading() {
  // Nothing was freed, so a parent's Extra has a lower id than its children's.
  for (uint32_t id = extras_.end() - 1; id > 0; --id) add_usage(extras_[id].up, extras_[id].below);
  loading_ = false;
}

void Nodes::Record::fill(wire::Data data, const Revision& revision) {
  mzxid = revision.mzxid;
  mtime = revision.mtime;
  version = revision.version;
  data_size = data ? static_cast<int32_t>(data->size()) : -1;
  if (data) data->copy(tail() + name_size, data->size());
}

Nodes::Extra* Nodes::extra_above(const Record& record) {
  return record.parent == 0 ? nullptr : &extras_[records_[record.parent]->extra];
}

Nodes::Extra& Nodes::make_extra(NodeId id) {
  Record& record = *records_[id];
  if (record.extra != 0) return extras_[record.extra];
  record.extra = extras_.add();
  Extra& extra = extras_[record.extra];
  extra.node = id;
  extra.up = extra_above(record);
  extra.path_hash = stable_hash(record.name(), extra.up != nullptr ? extra.up->path_hash : 0);
  if (extra.up != nullptr) extra.path_size = extra.up->path_size + 1 + record.name_size;
  extra.history.pzxid = record.czxid;
  return extra;
}

void Nodes::link(NodeId id, Extra& parent) {
  Record& record = *records_[id];
  if (parent.children == 0) {
    if (const auto time = lapse_time(parent)) by_lapse_time_.erase({*time, parent.node});
    parent.first_child = id;
  } else {
    record.next = parent.first_child;
    record.previous = std::exchange(records_[record.next]->previous, id);
    records_[record.previous]->next = id;
  }
  ++parent.children;
  if (std::exchange(parent.listed, false)) child_lists_.forget(parent.node);
  by_name_.insert(secret_hash(record.name(), record.parent), id);
  add_usage(&parent, usage(id));
}

void Nodes::unlink(NodeId id, Extra& parent) {
  const Record& record = *records_[id];
  records_[record.previous]->next = record.next;
  records_[record.next]->previous = record.previous;
  if (parent.first_child == id) parent.first_child = record.next;
  if (--parent.children == 0) {
    parent.first_child = 0;
    if (const auto time = lapse_time(parent)) by_lapse_time_.emplace(*time, parent.node);
  }
  if (std::exchange(parent.listed, false)) child_lists_.forget(parent.node);
  by_name_.erase(secret_hash(record.name(), record.parent), id);
  add_usage(&parent, {-1, -static_cast<int64_t>(record.data_bytes())});
}

void Nodes::release(Record* record) {
  // A record does not hold its own id, but the next one in its ring does.
  if (heap_.release(record, record->size())) records_[records_[record->next]->previous] = record;
}

void Nodes::add_usage(Extra* parent, Usage change) {
  for (; parent != nullptr; parent = loading_ ? nullptr : parent->up) {
    parent->below.count += change.count;
    parent->below.bytes += change.bytes;
  }
}

uint64_t Nodes::digest_of(const Record& record, const Extra* parent) const {
  const uint64_t place = parent != nullptr ? parent->path_hash : 0;
  const uint64_t sizes = uint64_t{record.name_size} << 32 | static_cast<uint32_t>(record.data_size);
  const uint64_t content = stable_hash({record.tail(), record.size() - sizeof(Record)}, place);
  return stable_hash_of(content, sizes, acls_[record.acl].hash, record.czxid, record.ctime,
                        record.mzxid, record.mtime, record.version);
}

std::optional<int64_t> Nodes::lapse_time(const Extra& extra) const {
  if (extra.children != 0) return std::nullopt;
  if (extra.lifetime.kind == Kind::kContainer && extra.history.created != 0) {
    return std::numeric_limits<int64_t>::min();
  }
  if (extra.lifetime.kind != Kind::kTtl) return std::nullopt;
  constexpr int64_t kLatest = std::numeric_limits<int64_t>::max() - kMaxTtlMs;
  return std::min(records_[extra.node]->mtime, kLatest) + extra.lifetime.value;
}

void Nodes::tally(const Extra& extra, Tally way) {
  // An Extra that holds nothing special must count for nothing: another member may not have it.
  const Node node{.czxid = records_[extra.node]->czxid,
                  .history = extra.history,
                  .aversion = extra.aversion,
                  .lifetime = extra.lifetime};
  if (!node.is_special()) return;
  digest_ += static_cast<int64_t>(way) * stable_hash_of(extra.path_hash, extra.history.pzxid,
                                                        extra.history.created, extra.aversion,
                                                        extra.lifetime.kind, extra.lifetime.value);
  if (const auto time = lapse_time(extra)) {
    if (way == Tally::kIn) {
      by_lapse_time_.emplace(*time, extra.node);
    } else {
      by_lapse_time_.erase({*time, extra.node});
    }
  }
}

}  // namespace qfs::tree
