#include "protocol/wire/check.h"
#include "quorum/consensus/node.h"

namespace qfs::consensus {

void Node::tick(Follower& follower) {
  const bool has_leader = follower.leader != kNobody;
  // The candidate cannot win before this member's vote has left the disk.
  if (!has_leader && !(after_this_write_.empty() && after_next_write_.empty())) return;
  if (++follower.silent_ticks <= config_.election_ticks) return;
  if (may_stand()) return begin_trial(false);
  role_ = Follower();
}

void Node::flush(Follower& follower) {
  if (follower.leader == kNobody) {
    if (follower.awaited == kNobody && may_stand()) begin_trial(false);
    return;
  }
  follower.matched = std::max(follower.matched, committed_);
  const Index durable = std::min(follower.matched, log_.durable());
  if (!promises_.whole && follower.whole_at != 0 && durable >= follower.whole_at) {
    // A quorum without this member was still in this epoch after its data was lost. Opening an
    // epoch takes a quorum in the one before, so a forgotten vote lies at most one ahead.
    promises_.whole = true;
    promises_.voted_for = kMayHaveVotedAhead;
  }
  follower.owes_reply |= durable_promises_.whole && !follower.told.whole;
  if (follower.owes_reply || durable > follower.told.durable) reply(follower, std::nullopt);
}

void Node::reply(Follower& follower, std::optional<Position> mismatch_hint) {
  AppendReply& reply = follower.told;
  reply.mismatch = mismatch_hint.has_value();
  reply.hint = mismatch_hint.value_or(Position());
  reply.matched = follower.matched;
  reply.durable = std::min(follower.matched, log_.durable());
  // Once the leader relies on this member, a crash must not take its vote away.
  reply.whole = durable_promises_.whole;
  follower.owes_reply = false;
  send(follower.leader, reply);
}

void Node::handle(MemberId from, Append& append) {
  QFS_CHECK(leading() == nullptr);  // An epoch has one leader.
  if (leader() != from) {
    role_ = Follower{.leader = from, .matched = committed_};
    patience_ = 1;
    note_history(from, true);
  }
  auto& follower = std::get<Follower>(role_);
  follower.silent_ticks = 0;
  follower.whole_at = append.whole_at;
  // A new round is answered at once, whatever the disk is doing.
  follower.owes_reply |= append.round != follower.told.round;
  follower.told.round = append.round;
  follower.told.attempt = append.attempt;

  // What lies before the base is committed, and so the same in every leader's log.
  if (append.previous.index >= log_.base().index && !log_.holds(append.previous)) {
    return reply(follower, log_.last_within(append.previous));
  }
  const Index last = append.previous.index + append.entries.size();
  for (Entry& entry : append.entries) {
    const Index index = entry.position.index;
    if (index <= log_.base().index || log_.holds(entry.position)) continue;
    QFS_CHECK(index > committed_);
    if (index <= log_.last().index) log_.truncate_from(index);
    log_.append(std::move(entry));
  }
  follower.matched = std::max(follower.matched, last);
  commit(std::min(append.committed, follower.matched));
}

void Node::handle(MemberId from, const Barrier& barrier) {
  if (from == leader()) output_.barriers.push_back(barrier);
}

}  // namespace qfs::consensus
