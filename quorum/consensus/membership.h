#pragma once

// Majorities. During a change of members a quorum is a majority of the old voters and of the new.

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <string_view>

#include "quorum/consensus/types.h"

namespace qfs::consensus {

const Member* find_member(const Membership& membership, MemberId id);
bool is_voter(const Membership& membership, MemberId id);
std::vector<MemberId> voters_of(const Membership& membership);

std::string encode(const Membership& membership);
std::optional<Membership> decode_membership(std::string_view payload);

// The greatest value that a majority of the voters has reached.
template <class ValueOf>
uint64_t majority_value(const std::vector<Member>& members, ValueOf value_of) {
  boost::container::small_vector<uint64_t, 9> values;
  for (const Member& member : members) {
    if (member.votes) values.push_back(value_of(member.id));
  }
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  return values[(values.size() - 1) / 2];
}

template <class ValueOf>
uint64_t quorum_value(const Membership& membership, ValueOf value_of) {
  const uint64_t value = majority_value(membership.members, value_of);
  if (membership.outgoing.empty()) return value;
  return std::min(value, majority_value(membership.outgoing, value_of));
}

template <class Agrees>
bool is_quorum(const Membership& membership, Agrees agrees) {
  return quorum_value(membership, [&](MemberId id) -> uint64_t { return agrees(id) ? 1 : 0; }) != 0;
}

}  // namespace qfs::consensus
