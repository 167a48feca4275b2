#pragma once

#include <bit>
#include <string>
#include <vector>

#include "protocol/load/fleet.h"
#include "protocol/load/nodes.h"

namespace qfs::load {

// One run of one workload: its sessions, its nodes, and the ways to keep them busy.
//
// Work is given as a pair of functions. `ask(session, n)` queues exactly one request, and
// `check(session, n, reply)` says whether its reply is right.
struct Job {
  const Options& options;
  Shape shape;
  Fleet& fleet;
  Nodes& nodes;

  // Makes the root and the parents. False if the root was not made.
  bool make_root();
  Measurement create_nodes(Meter::Until until);
  // Makes the nodes, unless an earlier run left them, and shows them to every session.
  void prepare_nodes();
  void remove_root();

  bool halted() const { return fleet.failed() || (options.stop != nullptr && *options.stop); }

  // Goes on until the time is up. `n` counts each session's requests.
  template <class Ask, class Check>
  Measurement for_a_time(const std::string& name, const Ask& ask, const Check& check) {
    const auto endless = [](Session&, uint64_t) { return true; };
    return pipeline(name, Meter::Until::kTimeIsUp, endless, ask, check, {});
  }

  // Deals the numbers below `count` out among the sessions, as `n`.
  template <class Ask, class Check>
  Measurement for_each(const std::string& name, Meter::Until until, uint64_t count, const Ask& ask,
                       const Check& check, Handlers handlers = {}) {
    return pipeline(
        name, until, [&](Session& s, uint64_t turn) { return dealt(s, turn) < count; },
        [&](Session& s, uint64_t turn) { ask(s, dealt(s, turn)); },
        [&](Session& s, uint64_t turn, Reply& reply) { return check(s, dealt(s, turn), reply); },
        std::move(handlers));
  }

  // The number that a session is dealt in its turn.
  uint64_t dealt(const Session& session, uint64_t turn) const {
    return turn * shape.connections + session.index();
  }

 private:
  // Keeps `in_flight` requests outstanding on every session.
  template <class Remains, class Ask, class Check>
  Measurement pipeline(const std::string& name, Meter::Until until, const Remains& remains,
                       const Ask& ask, const Check& check, Handlers handlers) {
    struct Progress {
      uint64_t asked = 0;
      uint64_t answered = 0;
    };
    const size_t ring = std::bit_ceil(shape.in_flight);
    std::vector<Progress> progress(shape.connections);
    std::vector<Time> asked_at(shape.connections * ring);
    const auto slot = [&](Session& s, uint64_t turn) {
      return s.index() * ring + (turn & (ring - 1));
    };
    uint64_t outstanding = 0;
    Meter meter(name, options, until);

    const auto ask_next = [&](Session& session, Time now) {
      uint64_t& asked = progress[session.index()].asked;
      if (!meter.wants_more() || !remains(session, asked)) return;
      asked_at[slot(session, asked)] = now;
      ask(session, asked++);
      ++outstanding;
    };
    handlers.on_reply = [&](Session& session, Reply& reply) {
      const uint64_t turn = progress[session.index()].answered++;
      --outstanding;
      if (!check(session, turn, reply)) return fleet.fail_on(reply, name);
      meter.record(fleet.now() - asked_at[slot(session, turn)]);
      ask_next(session, fleet.now());
    };

    const Time start = Clock::now();
    for (uint32_t index = 0; index < shape.connections && !fleet.failed(); ++index) {
      for (uint32_t i = 0; i < shape.in_flight; ++i) ask_next(fleet.sessions()[index], start);
    }
    fleet.run(handlers, [&] {
      meter.tick(fleet.now());
      return outstanding == 0;
    });
    return meter.finish();
  }

  std::vector<std::string> children_of(const std::vector<std::string>& parents);
  void remove(const std::vector<std::string>& paths);
};

// throughput.cpp
Report get(Job& job);
Report set(Job& job);
Report mixed(Job& job);
Report create(Job& job);
Report multi(Job& job);
Report children(Job& job);

// bulk.cpp
Report populate(Job& job);
Report scan(Job& job);
Report churn(Job& job);
Report watches(Job& job);
Report expiry(Job& job);

// coordination.cpp
Report lock(Job& job);
Report fan_out(Job& job);
Report sessions(Job& job);
Report failover(Job& job);

}  // namespace qfs::load
