#pragma once

#include <variant>

#include "protocol/wire/codec.h"
#include "quorum/consensus/types.h"

namespace qfs::consensus {

struct VoteRequest {
  bool trial = false;   // Asks whether a vote would be granted, and binds nobody.
  bool chosen = false;  // The last leader handed over to this candidate.
  // Nothing was ever committed without the candidate, so a member that is not whole may vote.
  bool founding = false;
  Position last;
};
BOOST_DESCRIBE_STRUCT(VoteRequest, (), (trial, chosen, founding, last))

struct VoteReply {
  bool trial = false;
  bool granted = false;
  bool outranks = false;  // The voter would be the better leader, and can stand.
  bool has_history = false;
};
BOOST_DESCRIBE_STRUCT(VoteReply, (), (trial, granted, outranks, has_history))

// Without entries it is a heartbeat.
struct Append {
  Position previous;
  Index committed = 0;
  uint64_t round = 0;          // A majority that echoes it confirms the leadership.
  uint64_t attempt = 0;        // Echoed, so that one mismatch is acted on once.
  Index whole_at = 0;          // If not 0, the follower is whole once it holds the log up to here.
  std::vector<Entry> entries;  // Encoded after the described members.
};
BOOST_DESCRIBE_STRUCT(Append, (), (previous, committed, round, attempt, whole_at))

struct AppendReply {
  bool mismatch = false;
  Position hint;      // After a mismatch, the last entry that could still match.
  Index matched = 0;  // The follower's log is the leader's up to here,
  Index durable = 0;  // and on its disk up to here.
  uint64_t round = 0;
  uint64_t attempt = 0;
  bool whole = false;
};
BOOST_DESCRIBE_STRUCT(AppendReply, (), (mismatch, hint, matched, durable, round, attempt, whole))

struct TakeOver {};
BOOST_DESCRIBE_STRUCT(TakeOver, (), ())

struct BarrierRequest {
  uint64_t id = 0;
};
BOOST_DESCRIBE_STRUCT(BarrierRequest, (), (id))

// Everything that was committed before barrier `id` was asked for lies at or before `index`.
struct Barrier {
  uint64_t id = 0;
  Index index = 0;
};
BOOST_DESCRIBE_STRUCT(Barrier, (), (id, index))

struct Message {
  Epoch epoch = 0;  // The sender's.
  std::variant<VoteRequest, VoteReply, Append, AppendReply, TakeOver, BarrierRequest, Barrier> body;
};

void encode(const Message& message, wire::Writer& out);
std::optional<Message> decode_message(wire::Reader& in);

}  // namespace qfs::consensus
