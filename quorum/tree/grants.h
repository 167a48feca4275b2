#pragma once

#include <vector>

#include "quorum/tree/network.h"
#include "quorum/tree/tree.h"

namespace qfs::tree {

// Whom an ACL lets in, sorted so that a long list takes hardly longer to check than a short one.
class Grants {
 public:
  Grants() = default;
  explicit Grants(const wire::AclList& acl);  // Which must outlive it.

  // Whether the caller has any of the bits in `perms`.
  bool permits(const Caller& caller, int32_t perms) const {
    return (to_world_ & perms) != 0 || permits_by_identity(caller, perms);
  }

 private:
  using Name = std::pair<std::string_view, std::string_view>;  // An id and its scheme.
  template <class Key>
  using Table = std::vector<std::pair<Key, int32_t>>;

  bool permits_by_identity(const Caller& caller, int32_t perms) const;
  int32_t to_address(std::string_view address) const;

  int32_t to_world_ = 0;
  Table<Name> to_names_;
  Table<Network> to_networks_;
};

}  // namespace qfs::tree
