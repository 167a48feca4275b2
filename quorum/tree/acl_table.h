#pragma once

#include <map>
#include <string>
#include <vector>

#include "quorum/tree/grants.h"
#include "quorum/tree/id_index.h"
#include "quorum/tree/slots.h"
#include "quorum/tree/tree.h"

namespace qfs::tree {

using AclId = uint32_t;

struct StoredAcl {
  bool permits(const Caller& caller, int32_t perms) const { return grants.permits(caller, perms); }

  uint64_t hash = 0;  // Stable.
  uint32_t users = 0;
  // A client that sends `encoded` gets this very list, whoever it is and whatever the rules.
  bool always_valid = false;
  Grants grants;
  wire::AclList list;
  std::string encoded;
};

// Each distinct ACL, kept once. One that no node uses lives on until collect().
class AclTable {
 public:
  const StoredAcl& operator[](AclId id) const { return acls_[id]; }
  AclId end() const { return acls_.end(); }

  AclId intern(const wire::AclList& list);
  // What an ACL of the present request, still encoded, stands for. 0 if it is invalid.
  AclId resolve(std::string_view encoded, const Caller& caller);

  void retain(AclId id) { ++acls_[id].users; }
  void release(AclId id) {
    if (--acls_[id].users == 0) maybe_unused_.push_back(id);
  }
  void collect() {  // Between requests.
    if (std::exchange(expanded_bytes_, 0) != 0) expanded_.clear();
    if (!maybe_unused_.empty()) drop_unused();
  }

 private:
  AclId find(std::string_view encoded) const;
  void drop_unused();

  Slots<StoredAcl> acls_;
  IdIndex index_;
  std::vector<AclId> maybe_unused_;
  // The present request's ACLs with `auth`, so that each is expanded and counted once.
  std::map<std::string_view, AclId> expanded_;
  size_t expanded_bytes_ = 0;
};

}  // namespace qfs::tree
