#include "fusefs/vfs/vfs.h"

#include <unistd.h>

#include <cerrno>

namespace qfs::vfs {

Vfs::Vfs(client::Client& client, Kernel& kernel, Settings settings)
    : core(client, kernel, std::move(settings)),
      drafts(core),
      files(core, drafts),
      directories(core, drafts, files),
      locks(core, drafts, files),
      attributes(core, drafts, directories) {
  core.session.observe({[this](const Change& change, bool kernel_announces) {
                          core.cache.on_change(change, kernel_announces);
                          locks.on_change(change);
                        },
                        [this](client::State state) { on_state(state); }});
}

Task<> Vfs::start() {
  co_await core.cache.acl(core.cache.root());
  co_await core.cache.survey(core.cache.root());
}

void Vfs::on_state(client::State state) {
  core.streams.session_changed(name_of(state));
  locks.on_state(state);
  files.wake_all_pollers();
  if (state == client::State::kConnected) {
    catching_up_ = catch_up();
  } else {
    catching_up_ = {};
    core.cache.on_disconnected();
  }
}

// Changes that were in doubt go first, so that what they did is not taken for another's doing.
Task<> Vfs::catch_up() {
  co_await core.committer.earlier_commits_ended();
  core.cache.resync();
}

void Vfs::tick() {
  core.cache.tick();
  drafts.tick();
  locks.tick();
  const bool was_in_doubt = std::exchange(may_have_expired_, core.session.may_have_expired());
  if (may_have_expired_ && !was_in_doubt) files.wake_all_pollers();
}

Task<Description> Vfs::describe(Call& call, NodePtr inode, HandlePtr handle) {
  if (handle) co_return core.describe(inode, handle->node, call.pid, handle.get());
  const Result<NodePtr> node = co_await attempt(core.znode(inode));
  if (node) co_return core.describe(inode, *node, call.pid);
  // fstat works on a file that has been deleted.
  if (node.error() != ESTALE || inode->handles.empty()) co_await fail(node.error());
  co_return core.describe(inode, inode->handles.front()->node, call.pid);
}

Task<> Vfs::access(NodePtr inode, int mask) {
  const NodePtr node = co_await core.znode(inode);
  if ((mask & W_OK) != 0 && core.settings.read_only) co_await fail(EROFS);
  const mode_t allowed = mode_bits(node->rights, inode->is_directory(), false) >> 6;
  if ((mask & ~allowed) != 0) co_await fail(EACCES);
}

void Vfs::forget(InodeId id, uint64_t lookups) {
  if (const NodePtr node = core.inodes.forget(id, lookups)) core.cache.on_forgotten(*node);
}

void Vfs::release(const HandlePtr& handle) { background_.spawn(close(handle)); }

Task<> Vfs::close(HandlePtr handle) {
  co_await attempt(files.close(handle));
  locks.on_closed(*handle);
}

}  // namespace qfs::vfs
