#include "fusefs/vfs/core.h"

#include <algorithm>
#include <cerrno>

namespace qfs::vfs {
namespace {

timespec to_timespec(int64_t milliseconds) {
  return {milliseconds / 1000, milliseconds % 1000 * 1'000'000};
}

struct Size {
  size_t bytes;
  bool same_for_all;
};

// Programs ask for the size and then read that much, so whoever has yet to read a snapshot must
// hear of no less. A writer sees the size of its draft, and everyone else that of the value.
Size size_for(Node& inode, Node& node, pid_t caller, dev_t device) {
  const auto committed = static_cast<size_t>(node.stat.data_length);
  size_t unread = 0;
  const Handle* writer = nullptr;
  for (const Handle* handle : inode.handles) {
    if (handle->released) continue;
    if (handle->dirty()) {
      if (writer == nullptr || handle->opener.thread == caller) writer = handle;
    } else if (!handle->read_to_end && (handle->flags & O_ACCMODE) != O_WRONLY) {
      unread = std::max(unread, handle->size());
    }
  }
  if (writer == nullptr && unread <= committed) return {committed, true};
  const auto open = count_descriptors(caller, inode.identity(device));
  const bool writes =
      writer != nullptr && (open ? open->writable > 0 : caller == writer->opener.thread);
  const bool reads = !open || open->all > 0;
  if (writer != nullptr && !writes) node.read_over_draft = true;
  return {std::max(writes ? writer->size() : committed, reads ? unread : 0), false};
}

}  // namespace

Core::Core(client::Client& client, Kernel& the_kernel, Settings the_settings)
    : settings(std::move(the_settings)),
      kernel(the_kernel),
      session(client, settings, counters),
      committer(session, settings, counters),
      inodes(kernel),
      announcer(kernel, counters),
      streams(settings),
      cache(session, inodes, announcer, streams, settings, counters) {}

Task<> Core::begin() {
  if (!late_commits.empty()) co_await late_commits.earlier_ended();
  if (!session.is_ready()) co_await session.ready();
}

Task<NodePtr> Core::znode(NodePtr inode, bool opening) {
  co_await begin();
  if (inode->plan) co_return inode;
  NodePtr node = znode_of(inode);
  for (const Handle* handle : inode->handles) {
    if (!node->is_live() && handle->inode == inode) node = handle->node;
  }
  const Result<void> fresh = co_await attempt(cache.freshen(node));
  if (fresh) co_return std::move(node);
  const bool by_name =
      inode->role == Role::kZnode && !inode->is_directory() && (opening || inode->handles.empty());
  if (fresh.error() != ESTALE || !by_name) co_await fail(fresh.error());
  node = co_await cache.child(inode->parent, inode->name);
  if (!node || node->is_directory()) co_await fail(ESTALE);
  co_return std::move(node);
}

Description Core::describe_last_seen(const NodePtr& inode) const {
  Description description = describe(inode, znode_of(inode), 0);
  description.attributes_lifetime = 0;
  description.attributes.st_nlink = 1;
  return description;
}

Description Core::describe(const NodePtr& inode, const NodePtr& node, pid_t caller,
                           const Handle* handle) const {
  Description description{inode};
  struct stat& out = description.attributes;
  const bool directory = inode->is_directory();
  if (inode->number == 0) inode->renumber();
  out.st_ino = inode->number;
  out.st_nlink = node->is_live() || node->plan ? 1 : 0;
  out.st_mode =
      (directory ? S_IFDIR : S_IFREG) | mode_bits(node->rights, directory, settings.read_only);
  out.st_atim = out.st_mtim = to_timespec(node->stat.mtime);
  out.st_ctim = to_timespec(node->stat.ctime);
  if (inode->role == Role::kLock || inode->role == Role::kEvents) {
    if (inode->role == Role::kEvents) out.st_mode &= ~0222;
    return description;
  }
  if (inode->vim_probe && !inode->handles.empty()) out.st_mode |= S_IXUSR;

  Size size{static_cast<size_t>(node->stat.data_length), true};
  if (handle != nullptr && !directory) {
    size = {handle->size(), false};
  } else if (!directory) {
    size = size_for(*inode, *node, caller, kernel.device());
  }
  out.st_size = static_cast<off_t>(size.bytes);
  out.st_blocks = (out.st_size + 511) / 512;
  if (size.same_for_all && inode == node && !inode->vim_probe && cache.is_fresh(*node) &&
      node->is_live()) {
    const auto left = node->checked + Cache::kLifetime - Clock::now();
    description.attributes_lifetime = std::max(0.0, std::chrono::duration<double>(left).count());
    inode->attributes_in_kernel = true;
  }
  return description;
}

// A name can be kept for long, as replay removes it and a dead inode answers ESTALE until then. But
// the replayer must not meet a newer node under the name that it is about to create or delete.
double Core::entry_lifetime(const NodePtr& inode) {
  constexpr double kDay = 24 * 60 * 60;
  if (inode->role != Role::kZnode || !inode->is_live()) return 0;
  if (inode->parent->children().in_replay.contains(inode->name)) return 0;
  return inode->is_directory() && !cache.is_surveyed(*inode) ? 0 : kDay;
}

bool Core::is_lost_ephemeral(const Node& node) const {
  return node.owned_by != 0 && !node.removed_here &&
         (!node.is_live() || node.owned_by != session.id());
}

Multi write_request(const Node& node, std::string data, int32_t version) {
  const std::string path = node.path();
  Multi multi = multi_of(client::SetData{path, std::move(data), version});
  if (node.is_directory() && node.is_readable() && node.stat.cversion == 0 && !node.is_top()) {
    add_pin(multi, path);
  }
  return multi;
}

}  // namespace qfs::vfs
