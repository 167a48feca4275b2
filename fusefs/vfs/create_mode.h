#pragma once

// user.zk.create_mode: how the files of a directory are made. It is kept in /.quorumfs with the
// directory's czxid, so that it does not pass to a later directory of the same name.

#include <optional>
#include <string>
#include <string_view>

#include "fusefs/vfs/core.h"

namespace qfs::vfs {

struct CreateMode {
  static std::optional<CreateMode> parse(std::string_view text);
  std::string_view text() const;
  bool is_default() const { return !ephemeral && !sequential; }

  bool ephemeral = false;
  bool sequential = false;
};

// Never cached.
Task<CreateMode> get_create_mode(Core& core, NodePtr directory);
Task<> set_create_mode(Core& core, Call& call, NodePtr directory, CreateMode mode);

}  // namespace qfs::vfs
