#include <cerrno>
#include <cstdio>

#include "fusefs/vfs/directories.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {
namespace {

bool is_temporary(const Node& node) {
  return node.temporary_since != Clock::time_point() &&
         Clock::now() - node.temporary_since < std::chrono::minutes(10);
}

}  // namespace

// All that it takes to make the node again, at one version.
Task<Directories::Original> Directories::read_original(NodePtr node) {
  for (;;) {
    const auto asking_for_acl = core_.cache.acl(node);
    const auto asking_for_data = core_.session.get_data(node->path());
    wire::AclList acl = co_await asking_for_acl;
    auto read = co_await asking_for_data;
    co_await require(read);
    const Stat& stat = read->stat;
    if (stat.czxid != node->stat.czxid || stat.aversion != node->stat.aversion) continue;
    if (stat.ephemeral_owner != 0 && stat.ephemeral_owner != core_.session.id())
      co_await fail(EPERM);
    if (acl.empty() || is_masked(acl)) co_await fail(EACCES);
    if (stat.num_children != 0) co_await fail(ENOTEMPTY);
    Original original;
    original.data = std::move(read->data).value_or("");
    original.version = stat.version;
    original.how.acl = std::move(acl);
    original.how.directory = node->is_directory();
    original.how.ephemeral = stat.ephemeral_owner != 0;
    original.how.container = node->container;
    original.how.ttl_ms = node->ttl_ms;
    co_return std::move(original);
  }
}

// Tells the cache and the open files of a node that is now another znode with the same data.
void Directories::settle(const NodePtr& node, const Original& original, const Stat& stat,
                         int32_t version) {
  core_.cache.wrote(node, stat, std::make_shared<const std::string>(original.data));
  for (Handle* handle : node->handles) {
    handle->version = handle->version == original.version ? version : -2;
  }
}

Task<Error> Directories::move_to(Call& call, NodePtr node, const Original& original,
                                 NodePtr directory, std::string name) {
  const Creation& how = original.how;
  Multi first = multi_of(client::Delete{node->path(), original.version});
  const MultiResult result = co_await core_.committer.create(
      call, std::move(first), wire::child_path(directory->path(), name), original.data, how);
  if (result.error != Error::kOk) co_return result.error;

  const client::Created& made = result.parts[0];
  if (how.sequential) {  // The kernel has not heard of a new name, so the inode cannot go along.
    core_.announcer.announce(Replay::Action::kDelete, node);
    if (made.path.empty()) co_return Error::kOk;
    const NodePtr old = std::exchange(node, std::make_shared<Node>(directory, ""));
    node->kind = old->kind;
    node->rights = old->rights;
    node->revision = old->revision;
    node->until_closed = std::exchange(old->until_closed, false);
    move_handles(*old, node);
  }
  node->container = how.container;
  node->ttl_ms = how.ephemeral ? 0 : how.ttl_ms;
  node->owned_by = how.ephemeral ? core_.session.id() : 0;
  core_.cache.attach(directory, std::string(wire::name_of(made.path)), node);
  settle(node, original, made.stat, original.data.empty() && !how.ephemeral ? 1 : 0);
  if (how.sequential) core_.announcer.announce(Replay::Action::kCreate, node);
  co_return Error::kOk;
}

Task<Error> Directories::move_onto(Call& call, NodePtr source, const Original& original,
                                   NodePtr target) {
  const Result<wire::AclList> acl = co_await attempt(core_.cache.acl(target));
  if (!acl) co_return Error::kBadVersion;
  if (!has_no_more_readers(*acl, original.how.acl) && !is_temporary(*source)) co_await fail(EACCES);
  Multi request = write_request(*target, original.data, wire::kAnyVersion);
  request.parts.emplace_back(client::Delete{source->path(), original.version});
  const int32_t version = target->stat.version + 1;
  const MultiResult result = co_await core_.committer.commit(call, std::move(request));
  if (result.error == Error::kNoNode) co_return Error::kBadVersion;
  if (result.error != Error::kOk) co_return result.error;

  if (target->is_directory()) {
    move_handles(*source, target);
    co_return Error::kOk;
  }
  // The kernel keeps the source's inode, which from now on stands for the target's znode.
  source->rights = target->rights;
  source->owned_by = target->owned_by;
  source->until_closed = std::exchange(target->until_closed, false);
  source->ttl_ms = target->ttl_ms;
  source->temporary_since = {};
  core_.cache.attach(target->parent, target->name, source);
  const Stat& stat = result.parts[0].stat;
  settle(source, original, stat, stat.czxid != 0 ? stat.version : version);
  for (Handle* handle : target->handles) handle->revision = source->revision - 1;
  move_handles(*target, source);
  co_return Error::kOk;
}

Task<> Directories::rename(Call& call, NodePtr from, std::string from_name, NodePtr to,
                           std::string to_name, unsigned flags) {
  if ((flags & ~RENAME_NOREPLACE) != 0) co_await fail(EINVAL);
  co_await fail(core_.committer.refusal());
  const ParsedName parsed = parse_file_name(to_name, to->is_top());
  if (parsed.hidden || parsed.role == Role::kLock || parsed.role == Role::kEvents)
    co_await fail(EPERM);
  for (Error error = Error::kBadVersion; error != Error::kOk;) {
    if (error != Error::kBadVersion && error != Error::kNodeExists) co_await fail(errno_of(error));
    const NodePtr source = co_await find(call, from, from_name);
    if (!source) co_await fail(ENOENT);
    if (source->is_directory() || source->role != Role::kZnode) co_await fail(EXDEV);
    co_await drafts_.save_all_of(call, source);
    if (source->plan) co_await fail(ENOENT);
    call.in_doubt = false;
    const Result<Original> original = co_await attempt(read_original(source));
    if (!original && original.error() == ESTALE) continue;
    if (!original) co_await fail(original.error());
    const std::string old_path = source->path();

    const NodePtr target = co_await find(call, to, to_name);
    if (!target || target->plan) {
      if (parsed.shortened) co_await fail(EINVAL);
      error = co_await move_to(call, source, *original, to, parsed.name);
    } else {
      if ((flags & RENAME_NOREPLACE) != 0) co_await fail(EEXIST);
      if (target->is_directory()) co_await fail(EISDIR);
      if (target == source) co_return;
      error = co_await move_onto(call, source, *original, znode_of(target));
    }
    files_.note_departure(call.pid, old_path, original->how.acl, true);
  }
}

Task<> Directories::recreate(Call& call, NodePtr node, std::function<void(Creation&)> alter) {
  if (node->is_root()) co_await fail(EPERM);
  co_await fail(core_.committer.refusal());
  for (Error error = Error::kBadVersion; error == Error::kBadVersion;) {
    Original original = co_await read_original(node);
    alter(original.how);
    error = co_await move_to(call, node, original, node->parent, node->name);
    if (error != Error::kBadVersion) co_await fail(errno_of(error));
  }
}

}  // namespace qfs::vfs
