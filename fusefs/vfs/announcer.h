#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "fusefs/vfs/kernel.h"

namespace qfs::vfs {

// Turns changes into replays, in order and one at a time, so that the kernel raises inotify events.
class Announcer {
 public:
  Announcer(Kernel& kernel, Counters& counters) : kernel_(kernel), counters_(counters) {}

  // Does nothing if the kernel holds neither the node nor its parent, as nobody can be watching.
  void announce(Replay::Action action, const NodePtr& node);
  // Announces a deletion and a creation, in place of a change of `old` that still waits.
  void announce_new_type(const NodePtr& old, const NodePtr& fresh);
  void drop_from_kernel(const NodePtr& node);

  // For `sync`, which cannot wait for replay: it holds a lock that replay may need.
  void expire_deleted_names();

  bool is_full() const;
  bool is_idle() const { return queue_.empty() && !current_; }
  size_t drops_waiting() const { return drops_.size(); }

  // Starts the next replay if it can be. To be called whenever a node's type has been learned.
  void advance();
  const Replay* current() const { return current_ ? &*current_ : nullptr; }
  void replayed();

 private:
  Replay make(Replay::Action action, const NodePtr& node);
  void queue_sequel(const Replay& done);

  Kernel& kernel_;
  Counters& counters_;
  std::deque<Replay> queue_;
  std::optional<Replay> current_;
  std::vector<InodeId> drops_;
};

}  // namespace qfs::vfs
