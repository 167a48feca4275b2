#include "quorum/tree/access.h"

#include <arpa/inet.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "protocol/wire/text.h"

namespace qfs::tree {
namespace {

using namespace std::string_view_literals;

constexpr size_t kNone = std::string_view::npos;

struct Network {
  std::array<uint8_t, 16> address{};
  unsigned size = 0;  // 32 or 128 bits.
  unsigned prefix = 0;

  bool contains(const Network& host) const {
    const unsigned whole = prefix / 8;
    const unsigned rest = prefix % 8;
    return size == host.size && std::memcmp(address.data(), host.address.data(), whole) == 0 &&
           (rest == 0 || (address[whole] ^ host.address[whole]) >> (8 - rest) == 0);
  }
};

// Unlike inet_pton, ZooKeeper takes leading zeros.
bool parse_ipv4(std::string_view text, uint8_t* address) {
  for (int i = 0; i < 4; ++i) {
    const size_t dot = text.find('.');
    const auto part = wire::parse_number<uint8_t>(text.substr(0, dot));
    if (!part || (dot == kNone) != (i == 3)) return false;
    address[i] = *part;
    text.remove_prefix(dot + 1);
  }
  return true;
}

bool parse_ipv6(std::string_view text, uint8_t* address) {
  return text.find_first_of(".\0"sv) == kNone &&
         inet_pton(AF_INET6, std::string(text).c_str(), address) == 1;
}

std::optional<Network> parse_network(std::string_view text) {
  const size_t slash = text.find('/');
  const std::string_view host = text.substr(0, slash);
  const bool is_ipv6 = host.find(':') != kNone;
  Network network;
  if (!(is_ipv6 ? parse_ipv6 : parse_ipv4)(host, network.address.data())) return std::nullopt;
  network.size = is_ipv6 ? 128 : 32;
  const auto prefix =
      slash == kNone ? network.size : wire::parse_number<unsigned>(text.substr(slash + 1));
  if (!prefix || *prefix > network.size) return std::nullopt;
  network.prefix = *prefix;
  return network;
}

bool matches(const wire::Acl& entry, const wire::Identity& identity) {
  if (entry.scheme != identity.scheme) return false;
  if (entry.scheme != "ip"sv) return entry.id == identity.id;
  const auto network = parse_network(entry.id);
  const auto host = parse_network(std::string_view(identity.id).substr(0, identity.id.find('%')));
  return network && host && network->contains(*host);
}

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

bool permits(const wire::AclList& acl, const Caller& caller, int32_t perms) {
  if (caller.rules.skip_acl) return true;
  for (const wire::Acl& entry : acl) {
    if ((entry.perms & perms) == 0) continue;
    if (entry.scheme == "world"sv && entry.id == "anyone"sv) return true;
    for (const wire::Identity& identity : caller.identities) {
      if (matches(entry, identity)) return true;
    }
  }
  return std::ranges::any_of(caller.identities,
                             [](const auto& identity) { return identity.scheme == "super"sv; });
}

std::optional<wire::AclList> normalize_acl(const wire::AclList& given, const Caller& caller) {
  if (given.empty()) return std::nullopt;
  wire::AclList stored;
  std::set<std::tuple<int32_t, std::string_view, std::string_view>> seen;
  size_t expanded_bytes = 0;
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
    if (stored.size() == before || expanded_bytes > kMaxAuthExpansionBytes) return std::nullopt;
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
