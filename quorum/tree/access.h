#pragma once

// What an ACL may say.

#include <optional>

#include "quorum/tree/tree.h"

namespace qfs::tree {

// The list as it is stored: without duplicates, and with `auth` replaced by the caller's
// identities, whose size is added to the request's `expanded_bytes`. Nothing if it is invalid.
std::optional<wire::AclList> normalize_acl(const wire::AclList& given, const Caller& caller,
                                           size_t& expanded_bytes);

// The list as it is shown to a caller without ADMIN.
wire::AclList without_password_hashes(wire::AclList acl);

}  // namespace qfs::tree
