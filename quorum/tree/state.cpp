#include "quorum/tree/state.h"

#include <algorithm>

#include "quorum/tree/hash.h"

namespace qfs::tree {
namespace {

uint64_t digest_of(const Session& session) {
  return stable_hash({session.password_hash.data(), session.password_hash.size()}, session.id);
}

}  // namespace

bool Sessions::add(const Session& session) {
  if (!by_id_.emplace(session.id, session).second) return false;
  digest_ += digest_of(session);
  return true;
}

void Sessions::remove(wire::SessionId id) {
  if (const Session* session = find(id)) digest_ -= digest_of(*session);
  by_id_.erase(id);
}

std::vector<Session> Sessions::sorted() const {
  std::vector<Session> all;
  all.reserve(by_id_.size());
  for (const auto& [id, session] : by_id_) all.push_back(session);
  std::ranges::sort(all, {}, &Session::id);
  return all;
}

void State::add_built_in_nodes() {
  const auto add = [&](NodeId parent, std::string_view name, int32_t perms, int32_t aversion) {
    if (const NodeId known = nodes.child(parent, name)) return known;
    Node node = new_node(name, "", nodes.acls().intern({{perms, "world", "anyone"}}), 0, 0);
    node.aversion = aversion;
    return nodes.insert(parent, node);
  };
  if (nodes.size() == 0) add(0, "", wire::perm::kAll, 0);
  const NodeId zookeeper = add(kRoot, "zookeeper", wire::perm::kAll, 0);
  add(zookeeper, "config", wire::perm::kRead, -1);
  add(zookeeper, "quota", wire::perm::kAll, 0);
}

}  // namespace qfs::tree
