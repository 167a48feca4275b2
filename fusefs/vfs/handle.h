#pragma once

#include <fcntl.h>

#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fusefs/vfs/node.h"

namespace qfs::vfs {

struct Lock;
class EventStream;

// Who opened a file for writing: what it takes to tell the last close from the others.
struct Opener {
  uint64_t order = 0;  // Zero until the file is open.
  pid_t thread = 0;
  pid_t process = 0;     // Looked up when first needed.
  pid_t newest_pid = 0;  // Whoever inherits the descriptor has a later one.
  int inherited = 0;     // Descriptors of the same file that it already had from others.
  bool has_closed = false;
};

// One open file, which any number of descriptors may share.
struct Handle : Hook, std::enable_shared_from_this<Handle> {
  Handle(NodePtr opened, NodePtr znode, int open_flags);
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  void follow(const NodePtr& znode);
  bool writable() const { return (flags & O_ACCMODE) != O_RDONLY; }
  bool dirty() const {
    return error == 0 && (draft || !appended.empty() || (writable() && node->plan));
  }
  const std::string& content() const { return draft ? *draft : *snapshot; }
  size_t size() const { return content().size() + appended.size(); }

  // In `{ echo a; echo b >> f; } > f` the append commits first, and is to outlive the later commit.
  bool keeps_appends_of(const Handle& other) const { return &other != this && draft && edits > 0; }
  void note_edit() {
    ++edits;
    appended_by_others.clear();
  }
  void wake_poller() {
    if (poller) std::exchange(poller, {})();
  }

  NodePtr inode;  // What the kernel opened.
  NodePtr node;   // The znode behind it, which is another for .data and for a sequential name.
  int flags = 0;
  Opener opener;

  Value snapshot;  // The one version that this handle reads.
  int32_t version = 0;
  uint32_t revision = 0;
  bool read_to_end = false;
  bool following = false;  // The reader has shown that it wants later versions too.

  std::optional<std::string> draft;  // The whole new value.
  std::string appended;              // Or what is to be added to the value, whatever it is by then.
  bool overwrites = false;           // The draft does not depend on the snapshot.
  std::string appended_by_others;    // Through this mount, since the draft was last edited.
  uint64_t edits = 0;
  bool abandoned = false;  // A commit goes on that its caller has stopped waiting for.
  bool released = false;
  bool keeps_ephemeral = false;  // It was open when user.zk.ephemeral was set to `open`.
  bool written = false;          // Since the last commit.
  size_t proven_size = std::numeric_limits<size_t>::max();  // No quota refuses this much.
  std::optional<off_t> interrupted_write;  // Nothing may be committed unless it is repeated.
  int error = 0;                           // Once set, nothing more is committed.
  bool close_reports_error = false;
  // When a commit was made that no inotify event has told of, as the file stayed open.
  std::optional<Clock::time_point> unannounced_since;

  std::shared_ptr<Lock> lock;
  std::shared_ptr<EventStream> stream;
  std::function<void()> poller;
};

using HandlePtr = std::shared_ptr<Handle>;

// Has the handles of a znode follow it to another node.
void move_handles(const Node& from, const NodePtr& to);

}  // namespace qfs::vfs
