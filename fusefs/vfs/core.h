#pragma once

#include <sys/stat.h>

#include "fusefs/vfs/announcer.h"
#include "fusefs/vfs/cache.h"
#include "fusefs/vfs/committer.h"
#include "fusefs/vfs/event_streams.h"
#include "fusefs/vfs/handle.h"
#include "fusefs/vfs/in_flight.h"

namespace qfs::vfs {

// What the kernel is told of an inode, and for how many seconds it may keep that.
struct Description {
  NodePtr inode;
  struct stat attributes{};
  double attributes_lifetime = 0;
  double entry_lifetime = 0;
};

// What all kinds of call share.
struct Core {
  Core(client::Client& client, Kernel& the_kernel, Settings the_settings);

  // Every call that needs the ensemble begins with this. It waits for a connection, and for the
  // commits of commands that have already returned.
  Task<> begin();

  // The znode behind an inode, with a fresh Stat. The kernel may hold a name for a moment after
  // its node has gone: ESTALE has it look again, but only once, so a new file of the same name is
  // taken in its place where that cannot mislead.
  Task<NodePtr> znode(NodePtr inode, bool opening = false);

  Description describe(const NodePtr& inode, const NodePtr& node, pid_t caller,
                       const Handle* handle = nullptr) const;
  // As it was last seen, and not to be kept.
  Description describe_last_seen(const NodePtr& inode) const;
  double entry_lifetime(const NodePtr& inode);
  // Whether it was this mount's ephemeral. A node of the same name would be somebody else's now.
  bool is_lost_ephemeral(const Node& node) const;

  Settings settings;
  Counters counters;
  Kernel& kernel;
  Session session;
  Committer committer;
  Inodes inodes;
  Announcer announcer;
  EventStreams streams;
  InFlight late_commits;
  Cache cache;
};

// A new value for a file, or for a directory's .data.
Multi write_request(const Node& node, std::string data, int32_t version);

}  // namespace qfs::vfs
