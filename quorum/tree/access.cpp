#include "quorum/tree/access.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "quorum/tree/network.h"

namespace qfs::tree {
namespace {

using namespace std::string_view_literals;

constexpr size_t kNone = std::string_view::npos;

bool is_valid_digest(std::string_view id) {
  return std::ranges::count(id.substr(0, id.find_last_not_of(':') + 1), ':') == 1;
}

// Any name without a realm, or service[/host]@realm.
bool is_valid_principal(std::string_view id) {
  const size_t at = id.find('@');
  return at == kNone ||
         (id.find_first_of("/@", at + 1) == kNone && std::ranges::count(id, '/') < 2);
}

// TYPE=value pairs. A separator within a value is escaped or quoted.
bool is_valid_x509_name(std::string_view id) {
  bool has_type = false;
  bool in_value = false;
  bool quoted = false;
  for (size_t at = 0; at < id.size(); ++at) {
    const char next = id[at];
    const bool separates = next == ',' || next == '+' || next == ';';
    if (!in_value) {
      if (separates || (next == '=' && !has_type)) return false;
      in_value = next == '=';
      has_type = has_type || next != ' ';
    } else if (next == '\\') {
      ++at;
    } else if (next == '"') {
      quoted = !quoted;
    } else if (separates && !quoted) {
      has_type = in_value = false;
    }
  }
  return in_value && !quoted;
}

bool is_valid(const wire::Acl& entry, const Rules& rules) {
  if (entry.scheme == "world"sv) return entry.id == "anyone"sv;
  if (entry.scheme == "digest"sv) return is_valid_digest(entry.id);
  if (entry.scheme == "ip"sv) return parse_network(entry.id).has_value();
  if (entry.scheme == "sasl"sv) return rules.sasl_scheme && is_valid_principal(entry.id);
  if (entry.scheme == "x509"sv) return rules.x509_scheme && is_valid_x509_name(entry.id);
  return false;
}

bool is_authenticated(const wire::Identity& identity) {
  return identity.scheme == "digest"sv || identity.scheme == "sasl"sv ||
         identity.scheme == "x509"sv;
}

}  // namespace

std::optional<wire::AclList> normalize_acl(const wire::AclList& given, const Caller& caller,
                                           size_t& expanded_bytes) {
  if (given.empty()) return std::nullopt;
  wire::AclList stored;
  std::set<std::tuple<int32_t, std::string_view, std::string_view>> seen;
  const size_t limit = std::min(expanded_bytes + kMaxAuthBytesPerAcl, kMaxAuthBytesPerRequest);
  for (const wire::Acl& entry : given) {
    if (!seen.emplace(entry.perms, entry.scheme, entry.id).second) continue;
    if (entry.scheme != "auth"sv) {
      if (!is_valid(entry, caller.rules)) return std::nullopt;
      stored.push_back(entry);
      continue;
    }
    const size_t before = stored.size();
    for (const wire::Identity& identity : caller.identities) {
      if (!is_authenticated(identity)) continue;
      stored.push_back({entry.perms, identity.scheme, identity.id});
      expanded_bytes += 3 * sizeof(int32_t) + identity.scheme.size() + identity.id.size();
    }
    if (stored.size() == before || expanded_bytes > limit) return std::nullopt;
  }
  return stored;
}

wire::AclList without_password_hashes(wire::AclList acl) {
  for (wire::Acl& entry : acl) {
    if (entry.scheme == "digest"sv) entry.id = entry.id.substr(0, entry.id.find(':')) + ":x";
  }
  return acl;
}

}  // namespace qfs::tree
