#pragma once

#include "fusefs/vfs/attributes.h"
#include "fusefs/vfs/directories.h"
#include "fusefs/vfs/files.h"
#include "fusefs/vfs/locks.h"

namespace qfs::vfs {

// A subtree of znodes as a file system. It runs on the client's thread, and knows nothing of FUSE.
class Vfs {
 public:
  static constexpr std::chrono::milliseconds kTickInterval{100};

  Vfs(client::Client& client, Kernel& kernel, Settings settings);

  // Ends when the root can be served, or with ENOENT or EACCES.
  Task<> start();
  void tick();

  Task<Description> describe(Call& call, NodePtr inode, HandlePtr handle);
  Task<> access(NodePtr inode, int mask);
  void forget(InodeId id, uint64_t lookups);
  void release(const HandlePtr& handle);

  Core core;
  Drafts drafts;
  Files files;
  Directories directories;
  Locks locks;
  Attributes attributes;

 private:
  void on_state(client::State state);
  Task<> catch_up();
  Task<> close(HandlePtr handle);

  bool may_have_expired_ = false;
  Task<> catching_up_;
  Background background_;
};

}  // namespace qfs::vfs
