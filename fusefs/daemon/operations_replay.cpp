// The replayer is shown the tree as it was before the change that it repeats, and whatever it does
// succeeds without a word to the ensemble.

#include <cerrno>

#include "fusefs/daemon/operations.h"

namespace qfs::daemon {

using Action = vfs::Replay::Action;

void Operations::replay(const vfs::Replay& replay) {
  replay_has_made_ = false;
  replayer_.start(replay, device_);
}

bool Operations::is_replay(fuse_req_t fuse) const {
  return fuse_req_ctx(fuse)->pid == replayer_.pid();
}

void Operations::reply_replayed(fuse_req_t fuse, const NodePtr& node, bool is_in_place) {
  vfs::Description description = vfs_.core.describe_last_seen(node);
  description.entry_lifetime = is_in_place ? vfs_.core.entry_lifetime(node) : 0;
  reply_entry(fuse, description);
}

bool Operations::replay_lookup(fuse_req_t fuse, fuse_ino_t parent, std::string_view name) {
  if (!is_replay(fuse)) return false;
  const vfs::Replay& replay = *vfs_.core.announcer.current();
  const bool is_absent =
      replay.action == Action::kDrop || (replay.action == Action::kCreate && !replay_has_made_);
  if (parent == replay.parent->id && !is_absent) {
    reply_replayed(fuse, replay.node,
                   replay.node->parent == replay.parent && replay.node->name == replay.name);
    return true;
  }
  for (NodePtr above = replay.parent; !above->is_root(); above = above->parent) {
    if (above->parent->id == parent && above->file_name() == name) {
      reply_replayed(fuse, above, true);
      return true;
    }
  }
  fuse_reply_err(fuse, ENOENT);
  return true;
}

bool Operations::replay_make(fuse_req_t fuse) {
  if (!is_replay(fuse)) return false;
  const vfs::Replay& replay = *vfs_.core.announcer.current();
  replay_has_made_ = true;
  if (replay.action == Action::kCreate) {
    reply_replayed(fuse, replay.node, false);
  } else {
    fuse_reply_err(fuse, EEXIST);
  }
  return true;
}

bool Operations::replay_attributes(fuse_req_t fuse, fuse_ino_t inode) {
  if (!is_replay(fuse)) return false;
  reply_attributes(fuse, vfs_.core.describe_last_seen(vfs_.core.inodes.at(inode)));
  return true;
}

bool Operations::replay_open(fuse_req_t fuse) {
  if (!is_replay(fuse)) return false;
  fuse_file_info file{};
  file.direct_io = file.keep_cache = file.noflush = 1;
  fuse_reply_open(fuse, &file);
  return true;
}

bool Operations::replay_remove(fuse_req_t fuse) {
  if (!is_replay(fuse)) return false;
  fuse_reply_err(fuse, 0);
  return true;
}

}  // namespace qfs::daemon
