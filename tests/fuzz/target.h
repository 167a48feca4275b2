#pragma once

// A parser under test. `feed` aborts, or trips a sanitizer, if the input shows a fault.

#include <string>
#include <string_view>
#include <vector>

namespace qfs::fuzz {

struct Target {
  std::string_view name;
  std::vector<std::string> (*examples)();  // Valid inputs, for the fuzzer to start from.
  void (*feed)(std::string_view input);
};

extern const Target kClientFrames;
extern const Target kPeerMessages;
extern const Target kLog;
extern const Target kSnapshot;
extern const Target kZooCfg;

inline std::vector<Target> all_targets() {
  return {kClientFrames, kPeerMessages, kLog, kSnapshot, kZooCfg};
}

// One request of each kind, as frames.
std::vector<std::string> example_requests();

}  // namespace qfs::fuzz
