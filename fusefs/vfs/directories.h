#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fusefs/vfs/files.h"

namespace qfs::vfs {

// An open directory: its names at one moment.
struct Cursor {
  explicit Cursor(const NodePtr& directory) : handle(directory, directory, O_RDONLY) {}

  Handle handle;
  std::vector<std::string> names;  // The znodes'.
  bool has_data = false;
  bool started = false;
  size_t window_start = 0;
  std::vector<NodePtr> window;
};

// Names: finding, listing, making, removing and moving them.
class Directories {
 public:
  Directories(Core& core, Drafts& drafts, Files& files)
      : core_(core), drafts_(drafts), files_(files) {}

  Task<Description> lookup(Call& call, NodePtr directory, std::string name);
  Task<> open(Cursor& cursor);
  // The nodes of some names from `index` on, fetched all at once. Those that are gone are null.
  Task<std::span<const NodePtr>> read(Cursor& cursor, size_t index);

  Task<Description> make(Call& call, NodePtr directory, std::string name, mode_t mode);
  Task<> unlink(Call& call, NodePtr directory, std::string name);
  Task<> remove(Call& call, NodePtr directory, std::string name);
  Task<> rename(Call& call, NodePtr from, std::string from_name, NodePtr to, std::string to_name,
                unsigned flags);
  // Deletes a leaf and makes it again, with the same data and ACL, in one multi.
  Task<> recreate(Call& call, NodePtr node, std::function<void(Creation&)> alter);

 private:
  struct Original {
    std::string data;
    int32_t version = 0;
    Creation how;
  };

  Task<NodePtr> find(Call& call, NodePtr directory, std::string name);
  Task<std::string> find_long_name(NodePtr directory, std::string beginning, std::string shown);
  NodePtr find_unborn(const Call& call, Node& directory, const std::string& name) const;
  Task<Original> read_original(NodePtr node);
  Task<Error> move_onto(Call& call, NodePtr source, const Original& original, NodePtr target);
  Task<Error> move_to(Call& call, NodePtr node, const Original& original, NodePtr directory,
                      std::string name);
  void settle(const NodePtr& node, const Original& original, const Stat& stat, int32_t version);

  Core& core_;
  Drafts& drafts_;
  Files& files_;
};

}  // namespace qfs::vfs
