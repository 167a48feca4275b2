#pragma once

// The records in Apache ZooKeeper's snapshots and logs.

#include <zlib.h>

#include "protocol/wire/records.h"
#include "quorum/tree/node.h"

namespace qfs::offline::apache {

inline constexpr const char* kFolder = "version-2";
inline constexpr std::array kEpochFiles{"currentEpoch", "acceptedEpoch"};
inline constexpr std::string_view kEndMark = "/";  // After the nodes, and after each checksum.
inline constexpr int64_t kOpenAclKey = -1;
inline constexpr int32_t kDigestVersion = 2;

struct FileHeader {
  int32_t magic = 0;
  int32_t version = 0;
  int64_t database = 0;
};
BOOST_DESCRIBE_STRUCT(FileHeader, (), (magic, version, database))

inline constexpr FileHeader kSnapshotHeader{0x5A4B534E, 2, -1};  // ZKSN
inline constexpr FileHeader kLogHeader{0x5A4B4C47, 2, 0};        // ZKLG

// In a snapshot it follows the node's path, which is empty for the root.
struct StoredNode {
  wire::Data data;
  int64_t acl_key = 0;
  wire::Zxid czxid = 0;
  wire::Zxid mzxid = 0;
  int64_t ctime = 0;
  int64_t mtime = 0;
  int32_t version = 0;
  int32_t children_created = 0;
  int32_t aversion = 0;
  int64_t owner = 0;
  wire::Zxid pzxid = 0;
};
BOOST_DESCRIBE_STRUCT(StoredNode, (),
                      (data, acl_key, czxid, mzxid, ctime, mtime, version, children_created,
                       aversion, owner, pzxid))

struct TransactionHeader {
  wire::SessionId session = 0;
  int32_t xid = 0;
  wire::Zxid zxid = 0;
  int64_t time = 0;
  wire::Op op = wire::Op::kError;
};
BOOST_DESCRIBE_STRUCT(TransactionHeader, (), (session, xid, zxid, time, op))

// The owner field also marks containers and TTL nodes.
inline constexpr int64_t kContainerOwner = INT64_MIN;
inline constexpr int64_t kTtlOwner = -(int64_t{1} << 56);

inline tree::Lifetime lifetime_of(int64_t owner) {
  using Kind = tree::Lifetime::Kind;
  if (owner == 0) return {};
  if (owner == kContainerOwner) return {Kind::kContainer};
  const int64_t ttl = owner ^ kTtlOwner;
  if (ttl >= 1 && ttl <= tree::kMaxTtlMs) return {Kind::kTtl, ttl};
  return {Kind::kEphemeral, owner};
}

inline int64_t owner_of(tree::Lifetime lifetime) {
  using Kind = tree::Lifetime::Kind;
  if (lifetime.kind == Kind::kContainer) return kContainerOwner;
  return lifetime.kind == Kind::kTtl ? kTtlOwner | lifetime.value : lifetime.value;
}

inline constexpr uint64_t kAdlerStart = 1;

// zlib would take an empty view's null pointer for a request to start afresh.
inline uint64_t adler(uint64_t so_far, std::string_view bytes) {
  if (bytes.empty()) return so_far;
  return adler32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

inline uint64_t crc(uint64_t so_far, std::string_view bytes) {
  if (bytes.empty()) return so_far;
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace qfs::offline::apache
