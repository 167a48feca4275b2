#include "quorum/tree/grants.h"

#include <algorithm>

namespace qfs::tree {
namespace {

using namespace std::string_view_literals;

constexpr auto kKey = [](const auto& row) -> const auto& { return row.first; };

template <class Table>
void sort_and_merge(Table& table) {
  std::ranges::sort(table);
  Table merged;
  for (const auto& [key, perms] : table) {
    if (merged.empty() || merged.back().first != key) merged.emplace_back(key, 0);
    merged.back().second |= perms;
  }
  table = std::move(merged);
}

template <class Table, class Key>
int32_t look_up(const Table& table, const Key& key) {
  const auto row = std::ranges::lower_bound(table, key, {}, kKey);
  return row != table.end() && row->first == key ? row->second : 0;
}

}  // namespace

Grants::Grants(const wire::AclList& acl) {
  for (const wire::Acl& entry : acl) {
    if (entry.scheme == "world"sv && entry.id == "anyone"sv) {
      to_world_ |= entry.perms;
    } else if (entry.scheme != "ip"sv) {
      to_names_.emplace_back(Name(entry.id, entry.scheme), entry.perms);
    } else if (const auto network = parse_network(entry.id)) {
      to_networks_.emplace_back(*network, entry.perms);
    }
  }
  sort_and_merge(to_names_);
  sort_and_merge(to_networks_);
}

bool Grants::permits_by_identity(const Caller& caller, int32_t perms) const {
  const auto by_name = [&](const wire::Identity& identity) {
    return identity.scheme == "super"sv ||
           (look_up(to_names_, Name(identity.id, identity.scheme)) & perms) != 0;
  };
  const auto by_address = [&](const wire::Identity& identity) {
    return identity.scheme == "ip"sv && (to_address(identity.id) & perms) != 0;
  };
  return caller.rules.skip_acl || std::ranges::any_of(caller.identities, by_name) ||
         std::ranges::any_of(caller.identities, by_address);
}

// One search for each prefix length in use.
int32_t Grants::to_address(std::string_view address) const {
  const auto host = parse_network(address.substr(0, address.find('%')));
  const auto length_of = [](const auto& row) {
    return std::pair(row.first.size, row.first.prefix);
  };
  int32_t perms = 0;
  for (auto row = to_networks_.begin(); host && row != to_networks_.end();
       row = std::ranges::upper_bound(to_networks_, length_of(*row), {}, length_of)) {
    if (row->first.size != host->size) continue;
    perms |= look_up(to_networks_, host->widened_to(row->first.prefix));
  }
  return perms;
}

}  // namespace qfs::tree
