#pragma once

#include <sys/types.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "fusefs/vfs/node.h"

namespace qfs::vfs {

// A system call to be made on the mount for the sake of its side effects in the kernel.
struct Replay {
  enum class Action : uint8_t {
    kCreate,  // Raises CREATE.
    kWrite,   // Raises MODIFY and CLOSE_WRITE.
    kModify,  // Raises MODIFY.
    kDelete,  // Raises DELETE and DELETE_SELF.
    kDrop,    // Makes the kernel drop the entry, and all below it that is not in use.
    kVisit,   // Restores a dropped entry that is in use, as getcwd fails without it.
  };

  std::string file_name() const {
    return node->role == Role::kZnode ? vfs::file_name(name, parent->is_top()) : name;
  }

  Action action;
  NodePtr node;
  NodePtr parent;  // With `name`, where the node was at the time.
  std::string name;
};

// What the file system asks of the kernel. No call may block or call back.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // False if the kernel does not know the inode.
  virtual bool invalidate_attributes(InodeId id) = 0;
  // Drops the inode's name unless it is in use, if the kernel can (Linux 6.18).
  virtual void prune(InodeId id) = 0;
  // Has every name looked up anew, if the kernel can (Linux 6.16).
  virtual void expire_names() = 0;
  // One at a time. Announcer::replayed() is called when it is done.
  virtual void replay(const Replay& replay) = 0;
  virtual dev_t device() const = 0;
};

// The nodes that the kernel holds.
class Inodes {
 public:
  explicit Inodes(Kernel& kernel) : kernel_(kernel) {}

  size_t size() const { return held_.size(); }
  const NodePtr& at(InodeId id) const { return held_.at(id); }
  void remember(const NodePtr& node);
  // Gives the node if that was the kernel's last reference.
  NodePtr forget(InodeId id, uint64_t lookups);

  void invalidate(Node& node);
  void invalidate_all();
  // An inode that is on its way into the kernel cannot be invalidated yet.
  void retry_invalidations();

 private:
  Kernel& kernel_;
  std::unordered_map<InodeId, NodePtr> held_;
  std::vector<InodeId> retries_;
};

}  // namespace qfs::vfs
