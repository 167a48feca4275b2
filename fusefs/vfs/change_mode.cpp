#include <algorithm>
#include <cerrno>

#include "fusefs/vfs/attributes.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {
namespace {

Task<> store_acl(Core& core, Call& call, NodePtr node, wire::AclList acl) {
  if (node->plan) {
    node->rights = core.session.permissions().rights(acl);
    node->plan->acl = std::move(acl);
    co_return;
  }
  co_await core.committer.set_acl(call, node->path(), std::move(acl), node->stat.aversion);
  co_await attempt(core.cache.acl(node));
}

Task<wire::AclList> acl_of(Core& core, NodePtr node) {
  if (node->plan) co_return node->plan->acl;
  co_return co_await core.cache.acl(node);
}

Task<> take_from_others(Core& core, Call& call, NodePtr node) {
  node->awaits_parent = false;
  const wire::AclList acl = co_await acl_of(core, node);
  if (!is_world_readable(acl)) co_return;
  if (!core.session.permissions().anonymous())
    co_return co_await store_acl(core, call, node, private_acl());
  // On an open file it is a tool passing a mode along. On a closed one somebody wants a secret
  // kept.
  if (std::ranges::none_of(node->handles, &Handle::writable)) co_await fail(EPERM);
}

Task<> give_to_others(Core& core, Call& call, NodePtr node) {
  const Permissions& permissions = core.session.permissions();
  if (permissions.anonymous() || node->is_top()) co_return;
  const wire::AclList acl = co_await acl_of(core, node);
  if (!permissions.is_private(acl)) co_return;
  auto parent = co_await core.session.get_acl(std::string(wire::parent_of(node->path())));
  co_await require(parent);
  if (node->inherited_acl) parent->acl = *node->inherited_acl;
  if (is_masked(parent->acl)) co_await fail(EACCES);
  // cp -a and tar keep a directory private until they have filled it.
  node->awaits_parent = permissions.is_private(parent->acl);
  if (node->awaits_parent) co_return;
  co_await store_acl(core, call, node, std::move(parent->acl));
  if (!node->listing) co_return;
  std::vector<NodePtr> waiting;
  for (const auto& [name, entry] : node->listing->entries) {
    if (entry.node && entry.node->awaits_parent) waiting.push_back(entry.node);
  }
  for (const NodePtr& child : waiting) co_await attempt(give_to_others(core, call, child));
}

}  // namespace

Task<> change_mode(Core& core, Call& call, NodePtr inode, mode_t mode) {
  if (inode->role == Role::kLock || inode->role == Role::kEvents || inode->removed_here) co_return;
  const NodePtr node = co_await core.znode(inode);
  if ((mode & S_IROTH) != 0) co_return co_await give_to_others(core, call, node);
  co_await take_from_others(core, call, node);
}

}  // namespace qfs::vfs
