#include "fusefs/vfs/cache.h"

#include <algorithm>

#include "protocol/wire/path.h"

namespace qfs::vfs {

using Action = Replay::Action;

Cache::Cache(Session& session, Inodes& inodes, Announcer& announcer, EventStreams& streams,
             const Settings& settings, Counters& counters)
    : session_(session),
      inodes_(inodes),
      announcer_(announcer),
      streams_(streams),
      settings_(settings),
      counters_(counters) {
  link(root_, std::make_shared<Node>(nullptr, settings.root));
  root_.kind = root()->kind = Kind::kDirectory;
  root()->renumber();
  inodes_.remember(root());
}

// Parents and children refer to each other.
Cache::~Cache() {
  std::vector<std::unique_ptr<Listing>> listings;
  for (Node& node : by_use_) listings.push_back(std::move(node.listing));
}

bool Cache::is_fresh(const Node& node) const {
  return !node.outdated && node.epoch == epoch_ && Clock::now() - node.checked < kLifetime;
}

Node* Cache::find(std::string_view path) const {
  if (!wire::is_within(path, settings_.root)) return nullptr;
  Node* node = root().get();
  for (path.remove_prefix(settings_.root.size()); node != nullptr && !path.empty();) {
    if (path.front() == '/') path.remove_prefix(1);
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(name.size());
    if (!node->listing) return nullptr;
    const auto entry = node->listing->entries.find(name);
    node = entry == node->listing->entries.end() ? nullptr : entry->second.node.get();
  }
  return node;
}

bool Cache::is_watched(const Node& directory) const {
  return directory.is_held() || (!streams_.empty() && streams_.cover(directory.path()));
}

Entry& Cache::entry_of(const Node& node) {
  return node.is_root() ? root_ : node.parent->listing->entries.find(node.name)->second;
}

Cache::Entries::iterator Cache::add_entry(Node& directory, std::string_view name) {
  const auto [entry, is_new] = directory.children().entries.try_emplace(std::string(name));
  if (is_new) bytes_ += kEntryCost + name.size();
  return entry;
}

void Cache::erase_entry(Node& directory, Entries::iterator entry) {
  bytes_ -= kEntryCost + entry->first.size();
  directory.listing->entries.erase(entry);
}

const NodePtr& Cache::node_of(const NodePtr& directory, Entries::iterator entry) {
  if (!entry->second.node) {
    link(entry->second, std::make_shared<Node>(directory, entry->first));
    entry->second.node->kind = entry->second.kind;
  }
  return entry->second.node;
}

void Cache::link(Entry& entry, const NodePtr& node) {
  entry.node = node;
  node->attached = true;
  by_use_.push_front(*node);
  bytes_ += kNodeCost + node->name.size();
  ++nodes_;
}

void Cache::unlink(Entry& entry) {
  const NodePtr node = std::move(entry.node);
  set_data(*node, nullptr);
  node->attached = false;
  node->unlink();
  bytes_ -= kNodeCost + node->name.size();
  --nodes_;
  outdate(*node);
  node->wake_pollers();
}

void Cache::set_data(Node& node, Value data) {
  if (node.data) bytes_ -= node.data->size();
  node.data = std::move(data);
  if (node.data) bytes_ += node.data->size();
}

void Cache::outdate(Node& node) {
  node.outdated = true;
  inodes_.invalidate(node);
}

void Cache::attach(const NodePtr& directory, std::string name, const NodePtr& node) {
  if (node->attached) {
    remove(node->parent, node->parent->listing->entries.find(node->name), Tell::kNobody);
  }
  if (!directory->is_live()) return;
  Entry& entry = add_entry(*directory, name)->second;
  if (entry.node) unlink(entry);
  entry = {};
  node->parent = directory;
  node->name = std::move(name);
  link(entry, node);
}

void Cache::wrote(const NodePtr& node, const Stat& stat, Value data) {
  if (!node->is_live()) return;
  outdate(*node);
  if (stat.czxid == 0) return start_fetch(node);
  if (stat.aversion == 0 && entry_of(*node).czxid == 0) {  // It has just been made.
    node->stat.czxid = stat.czxid;
    node->stat.aversion = 0;
  }
  if (learn_stat(node, stat)) set_data(*node, std::move(data));
}

void Cache::remove(const NodePtr& directory, Entries::iterator entry, Tell tell) {
  const NodePtr node = node_of(directory, entry);
  while (node->listing && !node->listing->entries.empty()) {
    remove(node, node->listing->entries.begin(), tell);
  }
  unlink(entry->second);
  erase_entry(*directory, entry);
  if (tell == Tell::kEveryone) streams_.changed(EventType::kDeleted, node->path());
  if (tell != Tell::kNobody) announcer_.announce(Action::kDelete, node);
  announcer_.advance();
}

void Cache::added(const NodePtr& directory, Entries::iterator entry, Tell tell) {
  if (tell == Tell::kNobody || !is_watched(*directory) || entry->first == kPinName) return;
  const NodePtr node = node_of(directory, entry);
  node->children().complete = true;  // It began empty, so any child of it is news too.
  start_fetch(node);
  if (tell == Tell::kEveryone) streams_.changed(EventType::kCreated, node->path());
  announcer_.announce(Action::kCreate, node);
}

void Cache::changed(const NodePtr& node, Tell tell) {
  ++node->revision;
  set_data(*node, nullptr);
  inodes_.invalidate(*node);
  node->wake_pollers();
  if (tell == Tell::kEveryone) streams_.changed(EventType::kDataChanged, node->path());
  if (tell != Tell::kNobody) announcer_.announce(Action::kWrite, node);
}

void Cache::on_change(const Change& change, bool kernel_announces) {
  if (change.type == EventType::kChildrenChanged) return;
  if (!wire::is_within(change.path, settings_.root)) return;
  streams_.changed(change.type, change.path);
  const Tell tell = kernel_announces ? Tell::kNobody : Tell::kKernel;
  if (change.path == settings_.root) {
    root_.mzxid = 0;
    outdate(*root());
    start_fetch(root());
    return changed(root(), change.type == EventType::kDataChanged ? tell : Tell::kNobody);
  }
  const std::string_view parent_path = wire::parent_of(change.path);
  Node* parent = find(parent_path);
  if (parent == nullptr || parent->kind == Kind::kFile) return check_type_of(parent_path);
  if (change.type != EventType::kDataChanged) outdate(*parent);
  if (tell == Tell::kKernel && announcer_.is_full()) {
    // Treated like an outage: the difference is announced once the backlog is gone.
    missed_events_ = true;
    if (Node* node = find(change.path)) outdate(*node);
    return;
  }
  const NodePtr directory = entry_of(*parent).node;
  const std::string_view name = wire::name_of(change.path);
  // The kernel's own event has overtaken an earlier one, so it is repeated to have the last word.
  const bool overtook = directory->children().in_replay.contains(name);
  change_child(directory, name, change.type,
               overtook && change.type != EventType::kDataChanged ? Tell::kKernel : tell);
}

void Cache::change_child(const NodePtr& directory, std::string_view name, EventType type,
                         Tell tell) {
  Listing& listing = directory->children();
  if (type != EventType::kDataChanged) ++listing.cversion;
  const auto known = listing.entries.find(name);
  const bool is_known = known != listing.entries.end();
  const bool is_wanted = listing.complete || tell == Tell::kNobody || is_watched(*directory);
  if (!is_known && !is_wanted) return;
  if (is_known && type == EventType::kCreated) remove(directory, known, Tell::kKernel);

  const auto entry = add_entry(*directory, name);
  if (type == EventType::kCreated) return added(directory, entry, tell);
  if (type == EventType::kDeleted) return remove(directory, entry, tell);
  entry->second.mzxid = 0;
  const NodePtr node = node_of(directory, entry);
  outdate(*node);
  if (tell != Tell::kNobody && (node->is_held() || is_watched(*directory))) start_fetch(node);
  changed(node, tell);
}

// A file that gets a child becomes a directory.
void Cache::check_type_of(std::string_view path) {
  Node* above = find(wire::parent_of(path));
  if (above == nullptr || !above->listing) return;
  const auto entry = above->listing->entries.find(wire::name_of(path));
  if (entry == above->listing->entries.end() || entry->second.kind == Kind::kDirectory) return;
  const NodePtr node = node_of(entry_of(*above).node, entry);
  outdate(*node);
  start_fetch(node);
}

NodePtr Cache::learn(const NodePtr& directory, const std::string& name,
                     const std::optional<Facts>& facts) {
  if (!directory->is_live()) return nullptr;
  Listing& listing = directory->children();
  auto entry = listing.entries.find(name);
  bool is_news = entry == listing.entries.end() && listing.complete;
  if (entry != listing.entries.end()) {
    const wire::Zxid known = entry->second.czxid;
    if (!facts || (known != 0 && facts->stat.czxid != 0 && facts->stat.czxid != known)) {
      remove(directory, entry, Tell::kEveryone);
      is_news = true;
    }
  }
  if (!facts) return nullptr;

  entry = add_entry(*directory, name);
  const NodePtr old = node_of(directory, entry);
  const Kind kind = kind_of(facts->stat, (facts->rights.mine & wire::perm::kRead) != 0);
  if (old->kind != Kind::kUnknown && old->kind != kind) {
    // Open descriptors would get EIO if their inode changed its type.
    remove(directory, entry, Tell::kNobody);
    entry = add_entry(*directory, name);
  }
  NodePtr node = node_of(directory, entry);
  entry->second.kind = node->kind = kind;
  update(node, *facts);
  if (node != old) announcer_.announce_new_type(old, node);
  if (is_news) added(directory, entry, Tell::kEveryone);
  if (kind == Kind::kFile && node->listing && node->listing->entries.empty()) node->listing.reset();
  return node;
}

void Cache::learn(const NodePtr& node, const std::optional<Facts>& facts) {
  if (!node->is_live()) return;
  if (!node->is_root()) {
    const NodePtr directory = node->parent;
    learn(directory, node->name, facts);
  } else if (facts) {
    update(node, *facts);
  } else {
    // The mount point stays, as an empty directory, until the znode is back.
    learn_names(node, {});
    update(node, {});
  }
}

// For a reply that has a Stat but no ACL. False if that was not enough, or if the node is gone.
bool Cache::learn_stat(const NodePtr& node, const Stat& stat) {
  if (!node->is_live()) return false;
  if (stat.czxid != node->stat.czxid || stat.aversion != node->stat.aversion) {
    outdate(*node);
    start_fetch(node);
    return false;
  }
  learn(node, Facts{stat, node->rights});
  return node->is_live();
}

void Cache::update(const NodePtr& node, const Facts& facts) {
  Entry& entry = entry_of(*node);
  const bool is_news = entry.mzxid != 0 && facts.stat.mzxid != 0 && entry.mzxid != facts.stat.mzxid;
  if (node->stat != facts.stat || node->rights != facts.rights) inodes_.invalidate(*node);
  if (node->stat.mzxid != facts.stat.mzxid) set_data(*node, nullptr);
  const bool is_new = entry.czxid != facts.stat.czxid || node->number == 0;
  entry.czxid = facts.stat.czxid;
  entry.mzxid = facts.stat.mzxid;
  node->stat = facts.stat;
  node->rights = facts.rights;
  node->outdated = false;
  node->epoch = epoch_;
  node->checked = Clock::now();
  if (facts.stat.ephemeral_owner == 0) node->owned_by = 0;
  if (facts.stat.ephemeral_owner == session_.id()) node->owned_by = session_.id();
  if (is_new) node->renumber();
  if (is_news) changed(node, Tell::kEveryone);
}

void Cache::learn_names(const NodePtr& directory, std::vector<std::string> names) {
  Listing& listing = directory->children();
  const Tell tell = listing.complete ? Tell::kEveryone : Tell::kNobody;
  std::ranges::sort(names);
  for (auto entry = listing.entries.begin(); entry != listing.entries.end();) {
    const auto known = entry++;
    if (!std::ranges::binary_search(names, known->first)) remove(directory, known, Tell::kEveryone);
  }
  for (const std::string& name : names) {
    const size_t before = listing.entries.size();
    const auto entry = add_entry(*directory, name);
    if (listing.entries.size() > before) added(directory, entry, tell);
  }
  listing.complete = true;
}

bool Cache::listing_is_true(const Node& directory) const {
  const Listing* listing = directory.listing.get();
  return listing != nullptr && listing->complete && directory.is_readable() &&
         listing->cversion == directory.stat.cversion &&
         std::ssize(listing->entries) == directory.stat.num_children;
}

}  // namespace qfs::vfs
