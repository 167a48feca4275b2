#pragma once

// What the parts of one member share.

#include "quorum/consensus/node.h"
#include "quorum/replica/host.h"
#include "quorum/replica/report.h"
#include "quorum/replica/settings.h"
#include "quorum/replica/state_machine.h"

namespace qfs::replica {

using consensus::Index;
using consensus::kNobody;

struct Context {
  const Settings settings;
  Host& host;
  const std::unique_ptr<storage::Store> store;
  consensus::Node node;
  StateMachine state;
  Time now;  // As of the event that is being handled.
  Traffic traffic;
  Counters counters;
  bool failed = false;

  tree::Tree& tree() { return state.tree(); }
  Index applied() const { return state.applied().index; }
  bool is_standalone() const { return settings.servers.empty(); }

  void fail(std::string_view reason) {
    if (!std::exchange(failed, true)) host.fail(reason);
  }

  // Runs `work` on a lane, and gives its result to `done` on the member's own thread.
  template <class Work, class Done>
  void run(Lane lane, Work work, Done done) {
    auto result = std::make_shared<std::optional<decltype(work())>>();
    host.run(
        lane, [result, work = std::move(work)] { result->emplace(work()); },
        [this, result, done = std::move(done)] {
          now = host.now();
          if (!failed) done(std::move(**result));
        });
  }
};

inline uint64_t random_nonzero(Host& host) {
  std::array<char, sizeof(uint64_t)> bytes{};
  host.fill_random(bytes);
  return std::max<uint64_t>(wire::load<uint64_t>(bytes.data()), 1);
}

}  // namespace qfs::replica
