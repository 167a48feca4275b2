#include "protocol/wire/check.h"
#include "quorum/consensus/node.h"

namespace qfs::consensus {
namespace {

// Null unless the peer's word counts towards a quorum.
const Progress* counted(const Leader& leader, MemberId id) {
  const auto peer = leader.peers.find(id);
  if (peer == leader.peers.end()) return nullptr;
  return peer->second.whole || leader.is_founding ? &peer->second : nullptr;
}

void restart_from(Progress& progress, Index next) {
  progress.source = Progress::Source::kMemory;
  progress.next = next;
  progress.attempt += 1;
  progress.unacknowledged.clear();
  progress.unacknowledged_bytes = 0;
}

}  // namespace

void Node::become_leader() {
  Leader leader{.opening = log_.last().index + 1, .is_founding = has_history() && is_founding()};
  for (const MemberId peer : linked_) leader.peers[peer].next = leader.opening;
  role_ = std::move(leader);
  patience_ = 1;

  Membership opening = membership();
  const uint64_t inherited = log_.membership_at(log_.last().index).ensemble;
  if (promises_.ensemble != 0 || inherited != 0) {
    opening.ensemble = promises_.ensemble != 0 ? promises_.ensemble : inherited;
  }
  append(EntryKind::kOpening, encode(opening));
}

void Node::append(EntryKind kind, std::string payload) {
  log_.append({{epoch(), log_.last().index + 1},
               kind,
               std::make_shared<const std::string>(std::move(payload))});
}

void Node::propose(std::string payload) {
  QFS_CHECK(is_established());
  append(EntryKind::kData, std::move(payload));
}

bool Node::is_caught_up(MemberId id) const {
  if (id == config_.id) return true;
  const Progress* peer = counted(*leading(), id);
  return peer != nullptr && peer->whole && peer->source == Progress::Source::kMemory &&
         peer->durable >= leading()->opening && peer->silent_ticks <= config_.election_ticks &&
         (peer->next > log_.last().index || log_.cached(peer->next) != nullptr);
}

bool Node::hand_over(MemberId successor) {
  auto& leader = std::get<Leader>(role_);
  std::optional<std::pair<Index, MemberId>> best;
  for (const Member& member : membership().members) {
    if (member.id == config_.id || !member.votes || !is_caught_up(member.id)) continue;
    if (successor != kNobody && successor != member.id) continue;
    best = std::max(best, std::optional(std::pair(leader.peers.at(member.id).durable, member.id)));
  }
  if (!best) return false;
  leader.successor = best->second;
  leader.handover_ticks = 0;
  return true;
}

bool Node::may_change_members() const {
  return is_established() && membership().dynamic && membership().outgoing.empty() &&
         log_.last_membership_index() <= committed_;
}

void Node::change_members(std::vector<Member> members) {
  QFS_CHECK(may_change_members());
  Membership joint = membership();
  joint.outgoing = std::exchange(joint.members, std::move(members));
  append(EntryKind::kMembership, encode(joint));
}

void Node::complete_change(Leader& leader) {
  if (log_.last_membership_index() > committed_) return;
  if (!membership().outgoing.empty()) {
    Membership settled = membership();
    settled.outgoing.clear();
    append(EntryKind::kMembership, encode(settled));
  } else if (leader.successor == kNobody && !(willing_ && is_voter(membership(), config_.id))) {
    hand_over(kNobody);
  }
}

void Node::tick(Leader& leader) {
  leader.wants_round = true;
  for (auto& [id, peer] : leader.peers) ++peer.silent_ticks;
  if (++leader.handover_ticks > config_.election_ticks) leader.successor = kNobody;

  // No read rests on this timer, so it can be lenient.
  const int limit = 2 * config_.election_ticks;
  const bool supported = is_quorum(membership(), [&](MemberId id) {
    const Progress* peer = counted(leader, id);
    return id == config_.id || (peer != nullptr && peer->silent_ticks <= limit);
  });
  leader.ticks = std::min(leader.ticks + 1, limit);
  if (!supported && leader.ticks == limit) role_ = Follower();
}

void Node::flush(Leader& leader) {
  if (std::exchange(leader.wants_round, false)) ++leader.round;
  if (leader.is_founding) end_founding(leader);
  advance_commit(leader);
  if (is_established()) {
    answer_barriers(leader, confirmed_round(leader));
    complete_change(leader);
  }
  for (auto& [id, progress] : leader.peers) replicate(leader, id, progress);

  // The link keeps order, so the successor will have every entry when it is told to stand.
  const auto successor = leader.peers.find(leader.successor);
  if (successor != leader.peers.end() && successor->second.next > log_.last().index) {
    const MemberId id = leader.successor;
    send(id, TakeOver());
    role_ = Follower{.awaited = id};
  }
}

void Node::end_founding(Leader& leader) const {
  if (log_.durable() < leader.opening) return;
  leader.is_founding = !is_quorum(membership(), [&](MemberId id) {
    return id == config_.id || (leader.peers.contains(id) && leader.peers.at(id).whole);
  });
}

void Node::advance_commit(const Leader& leader) {
  Index held = quorum_value(membership(), [&](MemberId id) -> Index {
    if (id == config_.id) return log_.durable();
    const Progress* peer = counted(leader, id);
    return peer != nullptr ? peer->durable : 0;
  });
  // The others may run ahead of this member's disk, but only as far as its memory allows, and
  // not while the election of a founder rests on its holding all that is committed.
  if (leader.is_founding || log_.unwritten_bytes() > 2 * config_.window_bytes)
    held = std::min(held, log_.durable());
  // An older epoch's entry can still be replaced though a majority holds it. It is safe only
  // beneath one of this epoch.
  if (held >= leader.opening) commit(held);
}

uint64_t Node::confirmed_round(const Leader& leader) const {
  return quorum_value(membership(), [&](MemberId id) -> uint64_t {
    if (id == config_.id) return leader.round;
    const Progress* peer = counted(leader, id);
    return peer != nullptr ? peer->round : 0;
  });
}

void Node::answer_barriers(Leader& leader, uint64_t confirmed) {
  auto& barriers = leader.barriers;
  for (; !barriers.empty() && barriers.front().round <= confirmed; barriers.pop_front()) {
    const Barrier barrier{barriers.front().id, committed_};
    if (barriers.front().asker == config_.id) {
      output_.barriers.push_back(barrier);
    } else {
      send(barriers.front().asker, barrier);
    }
  }
}

void Node::replicate(const Leader& leader, MemberId peer, Progress& progress) {
  using Source = Progress::Source;
  if (progress.next <= log_.base().index) progress.source = Source::kSnapshot;
  // This member could itself be deposed and not know it, so it vouches for nobody until the
  // others have confirmed it, and until a restart could no longer make it look like a founder.
  if (progress.whole_at == 0 && progress.vetting_round != 0 && log_.durable() >= leader.opening &&
      progress.vetting_round <= confirmed_round(leader)) {
    progress.whole_at = log_.last().index;
    progress.sent_round = 0;
  }
  while (progress.source == Source::kMemory && progress.next <= log_.last().index &&
         progress.unacknowledged_bytes < config_.window_bytes) {
    std::vector<Entry> entries;
    size_t bytes = 0;
    for (Index index = progress.next; bytes < batch_bytes(); ++index) {
      const Entry* entry = log_.cached(index);
      if (entry == nullptr) break;
      bytes += weight_of(entries.emplace_back(*entry));
    }
    if (entries.empty()) {
      progress.source = Source::kDisk;
      output_.reads.push_back({peer, progress.next});
    } else {
      send_entries(leader, peer, progress, std::move(entries));
    }
  }
  const bool commit_is_news = progress.sent_committed < std::min(committed_, progress.next - 1);
  if (progress.sent_round < leader.round || commit_is_news)
    send_entries(leader, peer, progress, {});
}

void Node::send_entries(const Leader& leader, MemberId peer, Progress& progress,
                        std::vector<Entry> entries) {
  Append append{.committed = committed_, .round = leader.round, .attempt = progress.attempt};
  if (progress.next > log_.base().index) append.previous = log_.position_at(progress.next - 1);
  append.whole_at = progress.whole_at;
  if (!entries.empty()) {
    size_t bytes = 0;
    for (const Entry& entry : entries) bytes += weight_of(entry);
    progress.next += entries.size();
    progress.unacknowledged.emplace_back(progress.next - 1, bytes);
    progress.unacknowledged_bytes += bytes;
  }
  progress.sent_round = leader.round;
  progress.sent_committed = committed_;
  append.entries = std::move(entries);
  send(peer, std::move(append));
}

void Node::entries_read(MemberId peer, std::vector<Entry> entries) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || !leader->peers.contains(peer)) return;
  Progress& progress = leader->peers.at(peer);
  if (progress.source != Progress::Source::kDisk) return;
  progress.source = Progress::Source::kMemory;
  // The log or the peer may have moved on during the read.
  if (!entries.empty() && entries.front().position.index == progress.next &&
      progress.next > log_.base().index && log_.holds(entries.back().position)) {
    send_entries(*leader, peer, progress, std::move(entries));
  }
}

void Node::handle(MemberId from, const AppendReply& reply) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr || !leader->peers.contains(from)) return;
  if (reply.matched > log_.last().index || reply.durable > reply.matched) return;
  Progress& progress = leader->peers.at(from);
  progress.silent_ticks = 0;
  progress.round = reply.round;
  progress.durable = reply.durable;
  progress.whole = reply.whole;
  if (!reply.whole && progress.vetting_round == 0) {
    progress.vetting_round = leader->round + 1;
    leader->wants_round = true;
  }

  auto& unacknowledged = progress.unacknowledged;
  while (!unacknowledged.empty() && unacknowledged.front().first <= reply.durable) {
    progress.unacknowledged_bytes -= unacknowledged.front().second;
    unacknowledged.pop_front();
  }
  if (reply.mismatch && reply.attempt == progress.attempt) {
    restart_from(progress, std::max(log_.last_within(reply.hint).index, reply.matched) + 1);
    progress.sent_round = 0;  // Try the new place at once, even if no entry follows it.
  } else if (reply.matched >= progress.next) {
    restart_from(progress, reply.matched + 1);  // It has installed a snapshot.
  }
}

void Node::handle(MemberId from, const BarrierRequest& request) {
  auto* leader = std::get_if<Leader>(&role_);
  if (leader == nullptr) return;
  leader->barriers.push_back({from, request.id, leader->round + 1});
  leader->wants_round = true;
}

}  // namespace qfs::consensus
