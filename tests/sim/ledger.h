#pragma once

// All that anyone has seen of the tree, and the check that one history explains it. Zxids and
// versions give that history's order outright, so there is no search.

#include <optional>

#include "quorum/tree/tree.h"
#include "tests/sim/stage.h"

namespace qfs::sim {

using wire::Zxid;

// Registers are set to values that are never used twice. The queue gets sequential nodes.
inline constexpr std::array<std::string_view, 3> kRegisters{"/r0", "/r1", "/r2"};
inline constexpr std::string_view kQueue = "/queue";
inline constexpr std::string_view kLock = "/lock";
inline constexpr std::string_view kScratch = "/scratch";

class Ledger {
 public:
  explicit Ledger(Stage& stage) : stage_(stage) {}

  // The newest that any member has applied. Whatever is asked now must be answered from there on.
  Zxid frontier() const { return frontier_; }

  // A write that leaves its number in the tree, as a register's value or a name in the queue.
  uint64_t begin_write(wire::SessionId session, uint64_t connection, bool is_queued);
  void write_succeeded(uint64_t number) { writes_[number].fate = Fate::kDone; }
  void write_failed(uint64_t number);

  struct Sighting {
    size_t key;
    int32_t version;
    Zxid at;
    std::optional<Zxid> made_at;
    std::optional<uint64_t> value;
  };
  void saw(const Sighting& sighting);
  void saw_other_than(size_t key, int32_t version, Zxid at);
  void expect_version(size_t key, int32_t version);  // At some time.

  bool saw_tree(int64_t member, const tree::Tree& tree);  // True if it moves the frontier.
  void close(const tree::Tree& final_tree);

  uint64_t fingerprint() const { return digests_.empty() ? 0 : digests_.rbegin()->second; }

 private:
  enum class Fate : uint8_t { kUnknown, kDone, kFailed };
  struct Write {
    wire::SessionId session = 0;
    uint64_t connection = 0;
    bool is_queued = false;
    Fate fate = Fate::kUnknown;
    std::optional<int32_t> version;  // That it made.
  };
  struct Version {
    Zxid first_seen = 0;
    Zxid last_seen = 0;
    std::optional<Zxid> made_at;
    std::optional<uint64_t> value;
  };
  struct Refusal {
    size_t key;
    int32_t version;
    Zxid at;
  };

  void saw_value(const Sighting& sighting, Version& known);
  void check_queue(const tree::Tree& tree);
  void check_ephemerals(const tree::Tree& tree);

  Stage& stage_;
  Zxid frontier_ = 0;
  std::vector<Write> writes_{1};  // Number 0 is a register's first value.
  std::array<std::map<int32_t, Version>, kRegisters.size()> versions_;
  std::array<int32_t, kRegisters.size()> expected_{};
  std::vector<Refusal> refusals_;
  std::map<Zxid, uint64_t> digests_;
};

uint64_t number_in(std::string_view text);  // That it begins with, or 0.

// All that clients could learn of a tree.
std::string dump(const tree::Tree& tree);

}  // namespace qfs::sim
