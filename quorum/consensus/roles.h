#pragma once

// What a member remembers only while it has a role.

#include <deque>
#include <map>

#include "quorum/consensus/messages.h"

namespace qfs::consensus {

struct Follower {
  MemberId leader = kNobody;
  MemberId awaited = kNobody;  // Without a leader: the candidate that it expects to win.
  int silent_ticks = 0;
  Index matched = 0;
  Index whole_at = 0;
  AppendReply told;  // The last reply.
  bool owes_reply = false;
};

struct Candidate {
  bool trial = true;
  bool chosen = false;
  int chosen_ticks = 0;
  MemberId lost_leader = kNobody;  // Not worth waiting for.
  std::map<MemberId, VoteReply> answers;
  int ticks = 0;  // In a trial, only those for which it has had a quorum.
};

// A leader's view of one linked peer, member or not.
struct Progress {
  enum class Source : uint8_t { kMemory, kDisk, kSnapshot };  // Of the next entries.
  Source source = Source::kMemory;
  Index next = 0;
  Index durable = 0;
  uint64_t attempt = 0;
  std::deque<std::pair<Index, size_t>> unacknowledged;  // Each message's last index and weight.
  size_t unacknowledged_bytes = 0;

  uint64_t round = 0;  // The newest that it has echoed.
  int silent_ticks = 0;
  bool whole = false;
  // For a peer that is not whole: the round that must be confirmed without it, and what it must
  // then hold.
  uint64_t vetting_round = 0;
  Index whole_at = 0;

  uint64_t sent_round = 0;
  Index sent_committed = 0;
};

struct Leader {
  struct PendingBarrier {
    MemberId asker;
    uint64_t id;
    uint64_t round;
  };

  Index opening = 0;
  // Nothing was ever committed without this member, and no whole quorum follows it yet. Until one
  // does, peers that are not whole count too: they have nothing to forget that it does not hold.
  bool is_founding = false;
  std::map<MemberId, Progress> peers;
  uint64_t round = 1;
  bool wants_round = false;
  std::deque<PendingBarrier> barriers;
  MemberId successor = kNobody;
  int handover_ticks = 0;
  int ticks = 0;
};

}  // namespace qfs::consensus
