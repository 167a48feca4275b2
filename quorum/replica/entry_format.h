#pragma once

// The payload of a data entry: an EntryHeader, then records. A record is a frame with an xid, an
// opcode and a body, so a client's write is stored just as it arrived.

#include "protocol/wire/records.h"

namespace qfs::replica {

struct EntryHeader {
  int64_t time_ms = 0;
  uint64_t stream = 0;  // Tells the proposer that the entry is its own. 0 for the leader's chores.

  static constexpr size_t kEncodedSize = 16;
};
BOOST_DESCRIBE_STRUCT(EntryHeader, (), (time_ms, stream))

// Records that no client can send.
inline constexpr auto kActAs = static_cast<wire::Op>(-100);  // A tree::Caller for those after it.
inline constexpr auto kResumeSession = static_cast<wire::Op>(-101);

// The body of kResumeSession and Op::kCreateSession. Op::kCloseSession has none, and
// Op::kDeleteContainer has a path.
struct SessionRecord {
  wire::SessionId id = 0;
  int32_t timeout_ms = 0;
  std::string_view password_hash;
};
BOOST_DESCRIBE_STRUCT(SessionRecord, (), (id, timeout_ms, password_hash))

}  // namespace qfs::replica
