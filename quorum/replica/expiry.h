#pragma once

// Ends what has run out: sessions, emptied containers and TTL nodes. Every member reports signs of
// life, and only the leader keeps deadlines.

#include <boost/unordered/unordered_flat_map.hpp>
#include <queue>

#include "quorum/replica/proposals.h"

namespace qfs::replica {

class Expiry {
 public:
  Expiry(Context& context, Peers& peers, Proposals& proposals)
      : context_(context), peers_(peers), proposals_(proposals), ticked_at_(context.now) {}

  // A busy session is reported only this often, and its deadline is that much later.
  Time report_interval(milliseconds session_timeout) const;
  void report(wire::SessionId session) { unreported_.sessions.push_back(session); }
  void flush();

  void renew(wire::SessionId session);  // Does nothing unless this member leads.
  void forget(wire::SessionId session) { deadlines_.erase(session); }
  void tick();

 private:
  using Due = std::pair<Time, wire::SessionId>;

  Time clock() const;
  bool is_in_charge() const;
  void take_charge();
  void requeue_all();
  void expire_sessions(wire::Buffer& chores);
  void delete_lapsed_nodes(wire::Buffer& chores);
  void propose_if_full(wire::Buffer& chores);

  Context& context_;
  Peers& peers_;
  Proposals& proposals_;
  SignsOfLife unreported_;

  consensus::Epoch epoch_ = 0;  // To which the deadlines belong.
  Time ticked_at_;
  Time clock_at_tick_{};
  Time next_sweep_{};
  boost::unordered_flat_map<wire::SessionId, Time> deadlines_;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> queue_;  // May be early, never late.
};

}  // namespace qfs::replica
