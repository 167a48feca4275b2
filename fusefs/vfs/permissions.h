#pragma once

// What ACLs mean for this mount. The server alone decides what is allowed; these answers choose
// the mode bits and the ACLs of new nodes.

#include <sys/types.h>

#include <cstdint>
#include <vector>

#include "fusefs/vfs/task.h"
#include "protocol/security/credentials.h"
#include "protocol/wire/acl.h"

namespace qfs::vfs {

// Sets of wire::perm bits.
struct Rights {
  uint8_t mine = 0;
  uint8_t certain = 0;  // `mine`, without what a masked digest only seems to grant.
  uint8_t world = 0;

  bool operator==(const Rights&) const = default;
};

mode_t mode_bits(Rights rights, bool directory, bool read_only);

// Without ADMIN the server hides password hashes. Storing such a list would lock everyone out.
bool is_masked(const wire::AclList& acl);
bool is_world_readable(const wire::AclList& acl);
// Whether everyone who may read under `acl` may also read under `other`.
bool has_no_more_readers(const wire::AclList& acl, const wire::AclList& other);
wire::AclList private_acl();

class Permissions {
 public:
  explicit Permissions(const security::Credentials& credentials);

  // Takes whoAmI's answer, which alone knows the address and the Kerberos and certificate names.
  void learn(const std::vector<wire::Identity>& identities);

  bool anonymous() const { return owners_.empty(); }
  Rights rights(const wire::AclList& acl) const;
  // Whether this is what the server makes of private_acl().
  bool is_private(const wire::AclList& acl) const;
  // `parent` is empty if it cannot be read.
  Result<wire::AclList> acl_for_new(const wire::AclList& parent, mode_t mode) const;

 private:
  bool is_owner(const wire::Acl& entry) const;
  bool may_be_masked_owner(const wire::Acl& entry) const;

  std::vector<wire::Identity> owners_;  // Those that the `auth` scheme stands for.
  std::string address_;
  bool super_ = false;
};

}  // namespace qfs::vfs
