#pragma once

#include <map>
#include <memory>
#include <optional>

#include "quorum/offline/apache_format.h"
#include "quorum/offline/job.h"
#include "quorum/tree/state.h"

namespace qfs::offline::apache {

// Builds a state as ZooKeeper's own recovery does. Its snapshots are written while the tree
// changes, so a transaction may find its work done, or its node gone: neither is a fault.
class Replay {
 public:
  Replay();

  // A snapshot's parts.
  void add_session(wire::SessionId id, int32_t timeout_ms);
  void add_acl(int64_t key, const wire::AclList& acl) { acls_[key] = intern(acl); }
  bool add_node(std::string_view path, const StoredNode& stored);  // False if it has no place.
  void end_snapshot() { state_->add_built_in_nodes(); }

  // Leaves `in` after the transaction's body. False if that is malformed or of an unknown kind.
  bool apply(const TransactionHeader& header, wire::Reader& in);

  // Whether the tree is the one of which ZooKeeper took this digest.
  bool has_digest(uint64_t digest) const;

  Result<std::unique_ptr<tree::State>> finish(Job& job);

 private:
  tree::Nodes& nodes() { return state_->nodes; }
  tree::AclId intern(const wire::AclList& acl);
  tree::NodeId parent_of(std::string_view path) const;
  bool create(const TransactionHeader& header, wire::Reader& in);
  void remove(std::string_view path, wire::Zxid zxid);
  void close_session(const TransactionHeader& header, wire::Reader& in);
  bool multi(TransactionHeader header, wire::Reader& in);

  std::unique_ptr<tree::State> state_ = std::make_unique<tree::State>();
  std::map<int64_t, tree::AclId> acls_;
  tree::AclId unknown_acl_;  // For a key that the snapshot lacks, until the log supplies the ACL.
};

}  // namespace qfs::offline::apache
