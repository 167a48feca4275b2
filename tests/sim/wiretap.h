#pragma once

// Reads the messages between members: for the trace, for the rules of election, and to tell the
// nemesis when a fault would hurt most.

#include "quorum/consensus/messages.h"
#include "tests/sim/plan.h"

namespace qfs::sim {

enum class Moment : uint8_t {
  kOrdinary,
  kVoted,
  kElected,
  kCommitted,
  kStored,
  kAcknowledged,
  kCount
};

class Wiretap {
 public:
  explicit Wiretap(Stage& stage) : stage_(stage) {}

  Moment hear(MemberId from, MemberId to, std::string_view payload);
  // A wiped member of two cannot know in which epochs it stood in vain, and may vote there again.
  // That is safe, as the other is in every quorum.
  void forget_failed_candidacies(MemberId member);
  MemberId last_leader() const { return leaders_.empty() ? 1 : leaders_.rbegin()->second; }

 private:
  Moment hear(MemberId from, consensus::Epoch epoch, const consensus::Append& append);
  Moment hear_vote(MemberId voter, consensus::Epoch epoch, MemberId candidate);

  Stage& stage_;
  std::map<consensus::Epoch, MemberId> leaders_;
  std::map<std::pair<MemberId, consensus::Epoch>, MemberId> votes_;
  std::array<consensus::Index, kMostMembers + 1> stored_{};
  // For entries that a leader has called committed: their own epoch, and that leader's.
  std::map<consensus::Index, std::pair<consensus::Epoch, consensus::Epoch>> settled_;
  consensus::Position committed_;  // The highest index, and the epoch that announced it.
};

}  // namespace qfs::sim
