#pragma once

#include "tests/sim/stage.h"

namespace qfs::sim {

struct Verdict {
  std::string violation;     // Empty if all was well.
  uint64_t fingerprint = 0;  // Equal in two runs of one seed.
};

// Runs an ensemble and its clients through a storm of faults, and then until it has settled.
Verdict simulate(uint64_t seed, bool is_traced, Tally& tally);

}  // namespace qfs::sim
