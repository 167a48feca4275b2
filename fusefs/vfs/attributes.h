#pragma once

#include <string>
#include <string_view>

#include "fusefs/vfs/directories.h"

namespace qfs::vfs {

// The user.zk.* extended attributes.
class Attributes {
 public:
  Attributes(Core& core, Drafts& drafts, Directories& directories)
      : core_(core), drafts_(drafts), directories_(directories) {}

  Task<std::string> get(Call& call, NodePtr inode, std::string name);
  Task<> set(Call& call, NodePtr inode, std::string name, std::string value);
  // Names that each end in a NUL. Only the Stat is listed, and setting that does nothing, so that
  // copying attributes neither fails nor changes what the copy is.
  static std::string list(const Node& inode);
  int remove(std::string_view name) const;

 private:
  std::optional<std::string> get_of_mount(std::string_view name);
  Task<std::string> get_name(Call& call, NodePtr inode, bool whole_path);
  Task<std::string> get_of_znode(NodePtr node, std::string name);
  Task<> set_acl(Call& call, NodePtr node, std::string text);
  Task<> set_type(Call& call, NodePtr node, std::string type);
  Task<> set_ephemeral(Call& call, NodePtr node, std::string value);
  Task<> set_lifetime(Call& call, NodePtr node, std::string name, std::string value);
  Task<> alter(Call& call, NodePtr node, std::function<void(Creation&)> change);
  Task<> compare_and_set(Call& call, NodePtr node, std::string value);

  Core& core_;
  Drafts& drafts_;
  Directories& directories_;
};

// chmod, of which only the others' read bit means anything.
Task<> change_mode(Core& core, Call& call, NodePtr inode, mode_t mode);

}  // namespace qfs::vfs
