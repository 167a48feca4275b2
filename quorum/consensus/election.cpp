// A member without a leader holds a trial vote each tick. Only with a quorum in the trial does it
// open a new epoch, so one that is cut off disturbs nobody when it returns.

#include "quorum/consensus/node.h"

namespace qfs::consensus {
namespace {

constexpr int kTicksForAnswers = 2;  // At least one whole tick.
constexpr int kMaxPatience = 32;

}  // namespace

bool Node::has_history() const { return log_.last().index > 0 || promises_.ensemble != 0; }

// Whether nothing can have been committed without this member.
bool Node::is_founding() const {
  if (!has_history()) return true;
  const Membership& logged = log_.membership_at(log_.last().index);
  const std::vector<MemberId> voters = voters_of(logged);
  if (voters == std::vector{config_.id}) return true;
  if (!logged.outgoing.empty()) return false;
  // A standalone server has no address, and had no id until it joined an ensemble.
  if (logged.members.size() == 1 && logged.members.front().address.empty()) return true;
  // Of two voters, each is in every quorum.
  return voters.size() == 2 && is_voter(logged, config_.id) && voters == voters_of(membership());
}

bool Node::may_stand() const {
  if (!willing_ || log_.is_restoring() || (!promises_.whole && has_history())) return false;
  // Until its removal is committed, a member may hold the only log that can win.
  return is_voter(membership(), config_.id) || is_voter(membership_at(committed_), config_.id);
}

bool Node::would_vote_for(const VoteRequest& request) const {
  // It may have been sent entries that the founder then lost, and cannot stand with them itself.
  if (!promises_.whole && request.founding && request.last.index > 0) {
    return request.last >= log_.position_at(committed_);
  }
  if (request.last < log_.last()) return false;
  // Empty members could be wiped ones, so they never outvote a member that has history,
  if (request.last.index == 0 && (has_history() || !with_history_.empty())) return false;
  // and never vouch that a candidate has all that was committed.
  return promises_.whole || request.founding;
}

bool Node::is_committed_to_other_than(MemberId candidate) const {
  if (const auto* follower = std::get_if<Follower>(&role_)) {
    return follower->leader != kNobody ||
           (follower->awaited != kNobody && follower->awaited != candidate);
  }
  return leading() != nullptr || !std::get<Candidate>(role_).trial;
}

void Node::note_history(MemberId peer, bool has_history) {
  if (has_history) {
    with_history_.insert(peer);
  } else {
    with_history_.erase(peer);
  }
}

void Node::begin_trial(bool chosen) {
  jitter_ = static_cast<int>(random_() % static_cast<unsigned>(config_.election_ticks));
  const auto* before = std::get_if<Candidate>(&role_);
  role_ = Candidate{.chosen = chosen,
                    .lost_leader = before != nullptr ? before->lost_leader : leader()};
  ask_for_votes(std::get<Candidate>(role_));
}

void Node::begin_election(bool chosen) {
  if (promises_.voted_for == kMayHaveVotedAhead) return enter_epoch(epoch() + 1);
  promises_.epoch += 1;
  promises_.voted_for = config_.id;
  promises_.whole = true;  // A founder has nothing to catch up on.
  role_ = Candidate{.trial = false, .chosen = chosen};
  ask_for_votes(std::get<Candidate>(role_));
}

void Node::ask_for_vote(const Candidate& candidate, MemberId voter) {
  if (!is_voter(membership(), voter)) return;
  send_when_durable(voter,
                    VoteRequest{candidate.trial, candidate.chosen, is_founding(), log_.last()});
}

void Node::ask_for_votes(const Candidate& candidate) {
  for (const MemberId peer : linked_) ask_for_vote(candidate, peer);
}

// How long a candidate with a quorum leaves for a better one. It is bounded, because the better one
// may be unable to reach a quorum itself.
int Node::ticks_to_hold_back(const Candidate& candidate) const {
  if (candidate.chosen) return 0;
  int ticks = 0;
  for (const MemberId voter : voters_of(membership())) {
    const auto answer = candidate.answers.find(voter);
    if (answer != candidate.answers.end()) {
      if (answer->second.outranks) return config_.election_ticks + jitter_;
    } else if (voter != config_.id && voter != candidate.lost_leader &&
               (linked_.contains(voter) || !has_history())) {
      ticks = kTicksForAnswers;
    }
  }
  return ticks;
}

bool Node::has_quorum(const Candidate& candidate) const {
  if (!has_history() && !with_history_.empty()) return false;
  return is_quorum(membership(), [&](MemberId id) {
    const auto answer = candidate.answers.find(id);
    return id == config_.id || (answer != candidate.answers.end() && answer->second.granted);
  });
}

void Node::count_votes(const Candidate& candidate) {
  if (!may_stand()) {
    role_ = Follower();
  } else if (has_quorum(candidate)) {
    if (candidate.trial) {
      if (candidate.ticks >= ticks_to_hold_back(candidate)) begin_election(candidate.chosen);
    } else if (durable_promises_.epoch == epoch()) {
      // A lone voter waits for nobody else. If it led sooner, it could lead in this epoch again
      // after a crash, and give its observers two different entries for one position.
      become_leader();
    }
  }
}

void Node::tick(Candidate& candidate) {
  if (candidate.trial) {
    candidate.ticks = has_quorum(candidate) ? candidate.ticks + 1 : 0;
    // Or it would go on unseating whoever has won since.
    if (candidate.chosen && ++candidate.chosen_ticks > config_.election_ticks) {
      candidate.chosen = false;
    }
    ask_for_votes(candidate);
  } else if (!writing_ && ++candidate.ticks > config_.election_ticks * patience_ / 2 + jitter_) {
    patience_ = std::min(patience_ * 2, kMaxPatience);
    begin_trial(false);
  }
}

void Node::handle(MemberId from, const VoteRequest& request) {
  if (request.last.index > 0) note_history(from, true);
  if (request.trial) return handle_trial(from, request);

  const bool granted =
      (promises_.voted_for == kNobody || promises_.voted_for == from) && would_vote_for(request);
  if (granted) {
    promises_.voted_for = from;
    promises_.whole |= request.last.index == 0;  // There is nothing to catch up on.
    role_ = Follower{.awaited = from};
  }
  send_when_durable(from, VoteReply{.granted = granted, .has_history = has_history()});
}

void Node::handle_trial(MemberId from, const VoteRequest& request) {
  if (from == leader()) role_ = Follower();  // It has stepped down.
  const bool granted = would_vote_for(request) &&
                       (request.chosen ? leading() == nullptr : !is_committed_to_other_than(from));
  if (granted && request.chosen) role_ = Follower{.awaited = from};
  // Passing over the epoch in which it cannot vote saves the candidate a failed election.
  if (granted && promises_.voted_for == kMayHaveVotedAhead) enter_epoch(epoch() + 1);

  const bool outranks = may_stand() && (has_history() || with_history_.empty()) &&
                        std::pair(log_.last(), config_.id) > std::pair(request.last, from);
  const VoteReply reply{true, granted, outranks, has_history()};
  // A grant waits for the disk, so that nobody opens epoch N + 1 before a quorum holds N durably.
  granted ? send_when_durable(from, reply) : send(from, reply);

  // The asker has lost its leader by now, so one that refused earlier is worth asking again.
  auto* candidate = std::get_if<Candidate>(&role_);
  if (candidate != nullptr && candidate->trial && outranks) {
    const auto answer = candidate->answers.find(from);
    if (answer == candidate->answers.end() || !answer->second.granted)
      ask_for_vote(*candidate, from);
  }
}

void Node::handle(MemberId from, const VoteReply& reply) {
  note_history(from, reply.has_history);
  auto* candidate = std::get_if<Candidate>(&role_);
  if (candidate != nullptr && candidate->trial == reply.trial) candidate->answers[from] = reply;
}

void Node::handle(MemberId from, TakeOver /*message*/) {
  if (from == leader() && may_stand()) begin_trial(true);
}

}  // namespace qfs::consensus
