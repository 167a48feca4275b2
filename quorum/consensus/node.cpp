// What all roles share: events, epochs and the order of disk writes.

#include "quorum/consensus/node.h"

#include "protocol/wire/check.h"

namespace qfs::consensus {

Node::Node(Config config, const Recovered& recovered)
    : config_(std::move(config)),
      promises_(recovered.promises),
      log_(recovered),
      committed_(recovered.committed),
      random_(config_.seed),
      written_promises_(promises_),
      durable_promises_(promises_),
      written_committed_(committed_) {
  // After damage the promises can be older than the log.
  if (log_.last().epoch > epoch()) enter_epoch(log_.last().epoch);
}

void Node::peer_up(MemberId peer) {
  linked_.insert(peer);
  if (auto* leader = std::get_if<Leader>(&role_)) {
    leader->peers[peer] = Progress{.next = log_.last().index + 1};
  } else if (const auto* candidate = std::get_if<Candidate>(&role_)) {
    ask_for_vote(*candidate, peer);
  }
}

void Node::peer_down(MemberId peer) {
  linked_.erase(peer);
  if (auto* leader = std::get_if<Leader>(&role_)) {
    // It may come back with another disk, so nothing that it said counts any longer.
    const auto lost = leader->peers.extract(peer);
    // One that was vouched for may help to elect another, after which this member is no founder.
    if (lost && lost.mapped().whole_at != 0) leader->is_founding = false;
    std::erase_if(leader->barriers, [&](const auto& barrier) { return barrier.asker == peer; });
    const auto is_up = [&](MemberId id) { return id == config_.id || linked_.contains(id); };
    if (!is_quorum(membership(), is_up)) role_ = Follower();
  } else if (auto* candidate = std::get_if<Candidate>(&role_)) {
    candidate->answers.erase(peer);
  } else if (const auto& follower = std::get<Follower>(role_);
             follower.leader == peer || follower.awaited == peer) {
    role_ = Follower();
  }
}

void Node::receive(MemberId from, Message message) {
  if (message.epoch > epoch()) enter_epoch(message.epoch);
  if (message.epoch == epoch()) {
    std::visit([&](auto& body) { handle(from, body); }, message.body);
  } else if (std::holds_alternative<Append>(message.body) ||
             std::holds_alternative<VoteRequest>(message.body)) {
    // Any message tells the sender that its epoch is over.
    send(from, VoteReply{.trial = true, .has_history = has_history()});
  }
}

void Node::tick() {
  wants_commit_written_ = idle_;
  idle_ = true;
  std::visit([&](auto& role) { tick(role); }, role_);
}

void Node::flush(Index applied) {
  // Each step can change the role to that of the next.
  if (auto* follower = std::get_if<Follower>(&role_)) flush(*follower);
  while (const auto* candidate = std::get_if<Candidate>(&role_)) {
    const Epoch before = epoch();
    count_votes(*candidate);
    if (epoch() == before) break;
  }
  Index unneeded = applied;
  if (auto* leader = std::get_if<Leader>(&role_)) {
    for (const auto& [id, peer] : leader->peers) unneeded = std::min(unneeded, peer.next - 1);
    flush(*leader);
  }
  log_.evict(unneeded, config_.cache_bytes);
}

std::optional<Write> Node::take_write() {
  const bool only_commit_is_new = promises_ == written_promises_ && !log_.has_unwritten();
  const bool commit_is_due =
      committed_ > written_committed_ && (wants_commit_written_ || !willing_);
  if (writing_ || (only_commit_is_new && !commit_is_due)) return std::nullopt;

  Write write;
  if (promises_ != written_promises_) write.promises = written_promises_ = promises_;
  const Index held = log_.begin_write(write, config_.window_bytes / 2);
  write.committed = written_committed_ = std::min(committed_, held);
  after_this_write_ = std::exchange(after_next_write_, {});
  writing_ = true;
  idle_ = wants_commit_written_ = false;
  return write;
}

void Node::write_done() {
  QFS_CHECK(writing_);
  writing_ = false;
  durable_promises_ = written_promises_;
  log_.end_write();
  for (auto& envelope : std::exchange(after_this_write_, {})) {
    if (linked_.contains(envelope.to)) output_.messages.push_back(std::move(envelope));
  }
}

bool Node::is_settled() const {
  return !writing_ && promises_ == written_promises_ && !log_.has_unwritten() &&
         committed_ == written_committed_;
}

bool Node::restore(const SnapshotInfo& snapshot) {
  const Position position = snapshot.position;
  if (position.index <= committed_ || leading() != nullptr || position.epoch > epoch())
    return false;
  // Entries after a matching one may have been acknowledged, so such a log must stay.
  const bool needed = !log_.holds(position);
  if (needed) log_.restore(snapshot, committed_);
  commit(position.index);
  return needed;
}

void Node::request_barrier(uint64_t id) {
  if (leading() != nullptr) {
    handle(config_.id, BarrierRequest{id});
  } else {
    send(leader(), BarrierRequest{id});
  }
}

MemberId Node::leader() const {
  if (const auto* follower = std::get_if<Follower>(&role_)) return follower->leader;
  return leading() != nullptr ? config_.id : kNobody;
}

void Node::send(MemberId to, Body body) {
  if (linked_.contains(to)) output_.messages.push_back({to, {epoch(), std::move(body)}});
}

// For a message that rests on the promises as they now stand.
void Node::send_when_durable(MemberId to, Body body) {
  if (promises_ == written_promises_ && !writing_) return send(to, std::move(body));
  auto& held = promises_ == written_promises_ ? after_this_write_ : after_next_write_;
  // A stuck disk must not pile up one message a tick.
  std::erase_if(held, [&](const Output::Envelope& older) {
    return older.to == to && older.message.body.index() == body.index();
  });
  held.push_back({to, {epoch(), std::move(body)}});
}

void Node::enter_epoch(Epoch epoch) {
  const bool vote_is_spent =
      promises_.voted_for == kMayHaveVotedAhead && epoch == promises_.epoch + 1;
  promises_.epoch = epoch;
  promises_.voted_for = vote_is_spent ? config_.id : kNobody;
  const auto* follower = std::get_if<Follower>(&role_);
  const auto* candidate = std::get_if<Candidate>(&role_);
  if (candidate != nullptr && candidate->trial) return begin_trial(candidate->chosen);
  role_ = Follower{.awaited = follower != nullptr ? follower->awaited : kNobody};
}

void Node::commit(Index index) {
  if (index <= committed_) return;
  QFS_CHECK(index <= log_.last().index);
  committed_ = index;
  if (promises_.ensemble == 0) promises_.ensemble = log_.membership_at(index).ensemble;
}

const Membership& Node::membership_at(Index index) const {
  const Membership& logged = log_.membership_at(index);
  return config_.membership.dynamic && logged.dynamic ? logged : config_.membership;
}

}  // namespace qfs::consensus
