#include "quorum/consensus/membership.h"

#include <set>

#include "protocol/wire/codec.h"

namespace qfs::consensus {

const Member* find_member(const Membership& membership, MemberId id) {
  for (const auto* members : {&membership.members, &membership.outgoing}) {
    const auto found = std::ranges::find(*members, id, &Member::id);
    if (found != members->end()) return &*found;
  }
  return nullptr;
}

bool is_voter(const Membership& membership, MemberId id) {
  const auto matches = [id](const Member& member) { return member.id == id && member.votes; };
  return std::ranges::any_of(membership.members, matches) ||
         std::ranges::any_of(membership.outgoing, matches);
}

std::vector<MemberId> voters_of(const Membership& membership) {
  std::set<MemberId> ids;
  for (const auto* members : {&membership.members, &membership.outgoing}) {
    for (const Member& member : *members) {
      if (member.votes) ids.insert(member.id);
    }
  }
  return {ids.begin(), ids.end()};
}

std::string encode(const Membership& membership) {
  wire::Buffer bytes;
  wire::Writer(bytes).write(membership);
  return std::string(bytes.view());
}

std::optional<Membership> decode_membership(std::string_view payload) {
  Membership membership;
  if (!wire::Reader(payload).read(membership)) return std::nullopt;
  return membership;
}

}  // namespace qfs::consensus
