#pragma once

// What consensus asks a disk to keep, and what it needs back after a restart.

#include <boost/describe/class.hpp>
#include <chrono>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace qfs::consensus {

using MemberId = int64_t;
using Epoch = uint64_t;  // At most one member leads in each.
using Index = uint64_t;  // Entries count from 1, without gaps, across epochs.
using Time = std::chrono::microseconds;

inline constexpr MemberId kNobody = -1;

// Of two logs, the one with the greater last position is the more complete.
struct Position {
  Epoch epoch = 0;
  Index index = 0;

  auto operator<=>(const Position&) const = default;
};
BOOST_DESCRIBE_STRUCT(Position, (), (epoch, index))

enum class EntryKind : uint8_t {
  kData = 0,        // Opaque to consensus.
  kOpening = 1,     // The first entry of each epoch. Holds a Membership.
  kMembership = 2,  // A change of members. Holds a Membership.
};

struct Entry {
  Position position;
  EntryKind kind = EntryKind::kData;
  std::shared_ptr<const std::string> payload;
};

struct Member {
  MemberId id = kNobody;
  bool votes = true;
  std::string address;  // Opaque to consensus.

  bool operator==(const Member&) const = default;
};
BOOST_DESCRIBE_STRUCT(Member, (), (id, votes, address))

struct Membership {
  uint64_t ensemble = 0;         // Drawn by the first leader, to tell ensembles apart.
  bool dynamic = false;          // The log decides the members, rather than each one's own file.
  std::vector<Member> members;   // By id.
  std::vector<Member> outgoing;  // During a change, the former members, whose majority counts too.

  bool operator==(const Membership&) const = default;
};
BOOST_DESCRIBE_STRUCT(Membership, (), (ensemble, dynamic, members, outgoing))

// What a member has promised. It must be durable before anyone hears of it.
struct Promises {
  Epoch epoch = 0;
  MemberId voted_for = kNobody;
  uint64_t ensemble = 0;  // 0 until this member has seen an entry committed.
  // The disk holds all that this member ever acknowledged. False in a new directory, which may be
  // a wiped one, and after damage. Such a member does not count until it has caught up.
  bool whole = false;

  bool operator==(const Promises&) const = default;
};
BOOST_DESCRIBE_STRUCT(Promises, (), (epoch, voted_for, ensemble, whole))

struct SnapshotInfo {
  Position position;      // Of the last entry that it includes; zero if there is no snapshot.
  Membership membership;  // As of that entry. No members in an imported or restored snapshot.
};
BOOST_DESCRIBE_STRUCT(SnapshotInfo, (), (position, membership))

// One step of disk work, to be made durable in the order of its fields.
struct Write {
  std::optional<Promises> promises;
  // Adopt the snapshot that was received at this position, and drop the whole log.
  std::optional<SnapshotInfo> snapshot;
  // Consecutive. They replace whatever the log holds from the first one's index on.
  std::vector<Entry> entries;
  // A hint for the next start: the log, with these entries, is committed up to here.
  Index committed = 0;
};

// A member's durable state at start.
struct Recovered {
  Promises promises;
  SnapshotInfo snapshot;
  // The log holds the entries after `base` up to `last`, and base <= snapshot.position <= last.
  Position base;
  Position last;
  std::vector<Position> epoch_starts;  // The first entry of each epoch after `base`.
  std::vector<Entry> memberships;      // The entries after the snapshot that hold a Membership.
  Index committed = 0;                 // The newest hint; from the snapshot's index to `last`.
};

}  // namespace qfs::consensus
