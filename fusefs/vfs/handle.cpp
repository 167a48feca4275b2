#include "fusefs/vfs/handle.h"

namespace qfs::vfs {

Handle::Handle(NodePtr opened, NodePtr znode, int open_flags)
    : inode(std::move(opened)), node(std::move(znode)), flags(open_flags) {
  static const Value empty = std::make_shared<const std::string>();
  snapshot = empty;
  revision = node->revision;
  inode->handles.push_back(this);
  if (node != inode) node->handles.push_back(this);
}

Handle::~Handle() {
  std::erase(inode->handles, this);
  std::erase(node->handles, this);
}

void Handle::follow(const NodePtr& znode) {
  if (node != inode) std::erase(node->handles, this);
  node = znode;
  if (node != inode) node->handles.push_back(this);
}

void move_handles(const Node& from, const NodePtr& to) {
  for (Handle* handle : std::vector(from.handles)) {
    if (handle->node.get() == &from) handle->follow(to);
  }
}

}  // namespace qfs::vfs
