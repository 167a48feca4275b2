#pragma once

// A znode as a value, apart from how it is kept.

#include <cstdint>
#include <string_view>

#include "protocol/wire/records.h"
#include "quorum/tree/acl_table.h"

namespace qfs::tree {

using NodeId = uint32_t;  // Local to one member; 0 is no node.
inline constexpr NodeId kRoot = 1;

inline constexpr int64_t kMaxTtlMs = (int64_t{1} << 40) - 1;

struct Lifetime {
  enum class Kind : uint8_t { kPersistent = 0, kEphemeral = 1, kContainer = 2, kTtl = 3 };
  Kind kind = Kind::kPersistent;
  int64_t value = 0;  // The owning session, or the TTL in milliseconds.
};

// The last setData.
struct Revision {
  wire::Zxid mzxid = 0;
  int64_t mtime = 0;
  int32_t version = 0;
};

struct ChildHistory {
  wire::Zxid pzxid = 0;
  uint64_t created = 0;  // Children ever created, which is the next sequence number.
};

struct Node {
  std::string_view name;
  wire::Data data;
  AclId acl = 0;
  wire::Zxid czxid = 0;
  int64_t ctime = 0;
  Revision revision;
  ChildHistory history;
  int32_t aversion = 0;
  Lifetime lifetime;

  // Whether it differs from a persistent node that has had no child and no setACL.
  bool is_special() const {
    return history.pzxid != czxid || history.created != 0 || aversion != 0 ||
           lifetime.kind != Lifetime::Kind::kPersistent;
  }
};

inline Node new_node(std::string_view name, wire::Data data, AclId acl, wire::Zxid zxid,
                     int64_t time_ms, Lifetime lifetime = {}) {
  return {name, data, acl, zxid, time_ms, {zxid, time_ms, 0}, {zxid, 0}, 0, lifetime};
}

inline size_t size_of(wire::Data data) { return data ? data->size() : 0; }

// A node and all that is below it.
struct Usage {
  int64_t count = 0;
  int64_t bytes = 0;  // Of data.
};

}  // namespace qfs::tree
