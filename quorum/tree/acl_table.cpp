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
  size_t expanded_bytes = 0;
  stored.always_valid = normalize_acl(list, Caller(), expanded_bytes) == list;
  stored.list = list;
  stored.encoded = encoded.view();
  stored.grants = Grants(stored.list);
  index_.insert(secret_hash(stored.encoded), id);
  maybe_unused_.push_back(id);
  return id;
}

AclId AclTable::resolve(std::string_view encoded, const Caller& caller) {
  if (const AclId id = find(encoded); id != 0 && acls_[id].always_valid) return id;
  if (const auto known = expanded_.find(encoded); known != expanded_.end()) return known->second;
  const size_t before = expanded_bytes_;
  const auto list =
      normalize_acl(wire::Reader(encoded).take<wire::AclList>(), caller, expanded_bytes_);
  const AclId id = list ? intern(*list) : 0;
  if (expanded_bytes_ != before) expanded_.emplace(encoded, id);
  return id;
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
