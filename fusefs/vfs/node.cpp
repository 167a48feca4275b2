#include "fusefs/vfs/node.h"

#include "fusefs/vfs/handle.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {
namespace {

InodeId next_id = kRootId + 1;

}  // namespace

Kind kind_of(const Stat& stat, bool readable) {
  if (stat.ephemeral_owner != 0) return Kind::kFile;
  if (!readable || stat.cversion != 0) return Kind::kDirectory;
  return stat.data_length == 0 && stat.version == 0 ? Kind::kDirectory : Kind::kFile;
}

Node::Node(NodePtr directory, std::string own_name, Role own_role)
    : id(directory ? next_id++ : kRootId),
      parent(std::move(directory)),
      name(std::move(own_name)),
      role(own_role) {}

std::string Node::path() const { return parent ? wire::child_path(parent->path(), name) : name; }

std::string Node::file_name() const {
  return role == Role::kZnode ? vfs::file_name(name, parent->is_top()) : name;
}

Listing& Node::children() {
  if (!listing) listing = std::make_unique<Listing>();
  return *listing;
}

void Node::renumber() {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  // A multi gives many nodes one czxid, so the name counts too.
  const uint64_t birth = plan ? ~id : static_cast<uint64_t>(stat.czxid);
  const uint64_t mixed = std::hash<std::string>()(path()) ^ (birth * kOddMultiplier);
  const uint64_t fresh = is_root() ? kRootId : mixed >> 11 | 2;  // JavaScript counts to 2^53.
  if (fresh != number) former_number = std::exchange(number, fresh);
}

void Node::wake_pollers() const {
  for (Handle* handle : handles) handle->wake_poller();
}

FileIdentity Node::identity(dev_t device) const { return {device, number, former_number}; }

NodePtr special_file(const NodePtr& directory, Role role) {
  std::weak_ptr<Node>& known = directory->children().specials.at(static_cast<size_t>(role));
  NodePtr node = known.lock();
  if (node && node->attached) return node;
  constexpr std::array<std::string_view, 4> kNames{"", kDataName, ".lock", ".events"};
  node = std::make_shared<Node>(directory, std::string(kNames.at(static_cast<size_t>(role))), role);
  node->kind = Kind::kFile;
  node->attached = true;
  node->stat.czxid = ~directory->stat.czxid;
  node->renumber();
  known = node;
  return node;
}

}  // namespace qfs::vfs
