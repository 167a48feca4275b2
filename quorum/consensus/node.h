#pragma once

// Election, atomic broadcast and membership for one member, over opaque entries. The rules are
// Raft's, with trial votes and joint membership, and two additions: the best candidate that is up
// wins, and a member that may have lost data counts for nothing until it has caught up.
//
// Events go in. After flush(), messages and disk work come out.

#include <random>
#include <set>

#include "quorum/consensus/log.h"
#include "quorum/consensus/membership.h"
#include "quorum/consensus/roles.h"

namespace qfs::consensus {

struct Config {
  MemberId id = 0;
  // Rules unless it is `dynamic` and the log has a dynamic one. Its `ensemble` is used if this
  // member turns out to be the first leader.
  Membership membership;
  int election_ticks = 10;
  size_t cache_bytes = size_t{8} << 20;
  size_t window_bytes = size_t{8} << 20;
  uint64_t seed = 0;
};

struct Output {
  struct Envelope {
    MemberId to;
    Message message;
  };
  struct Read {  // To be answered with entries_read().
    MemberId peer;
    Index from;
  };

  std::vector<Envelope> messages;
  std::vector<Read> reads;
  std::vector<Barrier> barriers;
};

class Node {
 public:
  Node(Config config, const Recovered& recovered);

  // Events.
  void peer_up(MemberId peer);
  void peer_down(MemberId peer);
  void receive(MemberId from, Message message);
  void tick();
  void write_done();
  void entries_read(MemberId peer, std::vector<Entry> entries);
  // Offers a snapshot that is whole and durable. False if the log has no need of it.
  bool restore(const SnapshotInfo& snapshot);
  void forget_log_before(Index index) { log_.forget_before(index); }

  // Requests.
  void propose(std::string payload);  // Only when is_established().
  void request_barrier(uint64_t id);  // May go unanswered; a later one covers it.
  // Only on a leader. With kNobody it picks the successor. False if there is none fit for it.
  bool hand_over(MemberId successor);
  // Only when may_change_members().
  void change_members(std::vector<Member> members);
  void set_willing_to_lead(bool willing) { willing_ = willing; }

  // Results.
  void flush(Index applied);
  Output& output() { return output_; }
  std::optional<Write> take_write();  // Nothing until the last one is done.

  // State.
  Epoch epoch() const { return promises_.epoch; }
  MemberId leader() const;
  const Leader* leading() const { return std::get_if<Leader>(&role_); }
  bool is_established() const { return leading() != nullptr && committed_ >= leading()->opening; }
  bool may_change_members() const;
  bool is_caught_up(MemberId id) const;  // Only on a leader.
  bool is_settled() const;               // All that it knows is on the disk.
  Index committed() const { return committed_; }
  const Promises& promises() const { return promises_; }
  const Log& log() const { return log_; }
  const Membership& membership() const { return membership_at(log_.last().index); }
  // Capped, because a peer refuses a message that is much larger than a client's request.
  size_t batch_bytes() const { return std::min(config_.window_bytes / 8, size_t{1} << 20); }

 private:
  using Body = decltype(Message::body);

  // As `voted_for`: a vote that this member has forgotten may have been cast in the next epoch.
  static constexpr MemberId kMayHaveVotedAhead = -2;

  // node.cpp
  void send(MemberId to, Body body);
  void send_when_durable(MemberId to, Body body);
  void enter_epoch(Epoch epoch);
  void commit(Index index);
  const Membership& membership_at(Index index) const;

  // election.cpp
  bool has_history() const;
  bool is_founding() const;
  bool may_stand() const;
  bool would_vote_for(const VoteRequest& request) const;
  bool is_committed_to_other_than(MemberId candidate) const;
  void note_history(MemberId peer, bool has_history);
  void begin_trial(bool chosen);
  void begin_election(bool chosen);
  void ask_for_vote(const Candidate& candidate, MemberId voter);
  void ask_for_votes(const Candidate& candidate);
  int ticks_to_hold_back(const Candidate& candidate) const;
  bool has_quorum(const Candidate& candidate) const;
  void count_votes(const Candidate& candidate);
  void tick(Candidate& candidate);
  void handle(MemberId from, const VoteRequest& request);
  void handle_trial(MemberId from, const VoteRequest& request);
  void handle(MemberId from, const VoteReply& reply);
  void handle(MemberId from, TakeOver);

  // follower.cpp
  void tick(Follower& follower);
  void flush(Follower& follower);
  void reply(Follower& follower, std::optional<Position> mismatch_hint);
  void handle(MemberId from, Append& append);
  void handle(MemberId from, const Barrier& barrier);

  // leader.cpp
  void become_leader();
  void append(EntryKind kind, std::string payload);
  void tick(Leader& leader);
  void flush(Leader& leader);
  void end_founding(Leader& leader) const;
  void advance_commit(const Leader& leader);
  void answer_barriers(Leader& leader, uint64_t confirmed);
  uint64_t confirmed_round(const Leader& leader) const;
  void replicate(const Leader& leader, MemberId peer, Progress& progress);
  void send_entries(const Leader& leader, MemberId peer, Progress& progress,
                    std::vector<Entry> entries);
  void complete_change(Leader& leader);
  void handle(MemberId from, const AppendReply& reply);
  void handle(MemberId from, const BarrierRequest& request);

  Config config_;
  Promises promises_;
  Log log_;
  Index committed_;
  std::variant<Follower, Candidate, Leader> role_;
  std::set<MemberId> linked_;
  std::set<MemberId> with_history_;  // Peers last seen to have some.
  bool willing_ = true;
  int patience_ = 1;  // Grows while elections fail, as they would if each sync outlasted one.
  int jitter_ = 0;
  std::minstd_rand random_;

  Promises written_promises_;
  Promises durable_promises_;
  Index written_committed_;
  bool writing_ = false;
  bool idle_ = false;  // No write has begun since the last tick.
  bool wants_commit_written_ = false;
  std::vector<Output::Envelope> after_next_write_;
  std::vector<Output::Envelope> after_this_write_;

  Output output_;
};

}  // namespace qfs::consensus
