#pragma once

// What an ACL may say, and whom it lets in. permits() is declared in tree.h.

#include <optional>

#include "quorum/tree/tree.h"

namespace qfs::tree {

// The list as it is stored: without duplicates, and with `auth` replaced by the caller's
// identities. Nothing if it is invalid.
std::optional<wire::AclList> normalize_acl(const wire::AclList& given, const Caller& caller);

// The list as it is shown to a caller without ADMIN.
wire::AclList without_password_hashes(wire::AclList acl);

}  // namespace qfs::tree
