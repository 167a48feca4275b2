#include "quorum/tree/acl_table.h"

#include "quorum/tree/access.h"
#include "quorum/tree/hash.h"

namespace qfs::tree {

AclId AclTable::find(std::string_view encoded) const {
  return index_.find(secret_hash(encoded), [&](AclId id) { return acls_[id].encoded == encoded; });
}

AclId AclTable::intern(const wire::AclList& list) {
  wire::Buffer encoded;
  wire::Writer(encoded).write(list);
  if (const AclId known = find(encoded.view())) return known;

  const AclId id = acls_.add();
  StoredAcl& stored = acls_[id];
  stored.hash = stable_hash(encoded.view());
  stored.always_valid = normalize_acl(list, Caller()) == list;
  stored.list = list;
  stored.encoded = encoded.view();
  for (const wire::Acl& entry : list) {
    if (entry.scheme == "world" && entry.id == "anyone") stored.world_perms |= entry.perms;
  }
  index_.insert(secret_hash(stored.encoded), id);
  maybe_unused_.push_back(id);
  return id;
}

AclId AclTable::resolve(std::string_view encoded, const Caller& caller) {
  if (const AclId id = find(encoded); id != 0 && acls_[id].always_valid) return id;
  const auto list = normalize_acl(wire::Reader(encoded).take<wire::AclList>(), caller);
  return list ? intern(*list) : 0;
}

void AclTable::drop_unused() {
  for (const AclId id : maybe_unused_) {
    const bool dropped_already = acls_[id].encoded.empty();
    if (acls_[id].users != 0 || dropped_already) continue;
    index_.erase(secret_hash(acls_[id].encoded), id);
    acls_.remove(id);
  }
  maybe_unused_.clear();
}

}  // namespace qfs::tree
