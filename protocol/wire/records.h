#pragma once

// The records of ZooKeeper's client protocol. Their views point into the frame that they were read
// from. A body that is a single value, such as sync's path, has no record.

#include <cstdint>
#include <string_view>
#include <vector>

#include "protocol/wire/acl.h"
#include "protocol/wire/codec.h"
#include "protocol/wire/error.h"

namespace qfs::wire {

using Zxid = int64_t;
using SessionId = int64_t;

inline constexpr size_t kDefaultMaxPayload = 0xfffff;  // jute.maxbuffer
inline constexpr size_t kPasswordSize = 16;
inline constexpr int32_t kAnyVersion = -1;
inline constexpr int32_t kStateConnected = 3;

inline constexpr int32_t kEventXid = -1;
inline constexpr int32_t kPingXid = -2;
inline constexpr int32_t kAuthXid = -4;
inline constexpr int32_t kSetWatchesXid = -8;

enum class Op : int32_t {
  kCloseSession = -11,
  kCreateSession = -10,
  kError = -1,
  kCreate = 1,
  kDelete = 2,
  kExists = 3,
  kGetData = 4,
  kSetData = 5,
  kGetAcl = 6,
  kSetAcl = 7,
  kGetChildren = 8,
  kSync = 9,
  kPing = 11,
  kGetChildren2 = 12,
  kCheck = 13,
  kMulti = 14,
  kCreate2 = 15,
  kReconfig = 16,
  kCheckWatches = 17,
  kRemoveWatches = 18,
  kCreateContainer = 19,
  kDeleteContainer = 20,
  kCreateTtl = 21,
  kMultiRead = 22,
  kAuth = 100,
  kSetWatches = 101,
  kSasl = 102,
  kGetEphemerals = 103,
  kGetAllChildrenNumber = 104,
  kSetWatches2 = 105,
  kAddWatch = 106,
  kWhoAmI = 107,
  // QuorumFS's own. Apache answers them with Error::kUnimplemented and closes the connection.
  kMemberStatus = 7001,    // No body; MemberStatus.
  kTransferLeader = 7002,  // int64 member id, or -1 for any other; the new leader's id.
  kBackup = 7003,          // int64 offset, 0 to begin a new backup; BackupPiece.
};

// ZooKeeper's name for it, such as "getData".
std::string_view name_of(Op op);

enum class CreateMode : int32_t {
  kPersistent = 0,
  kEphemeral = 1,
  kSequential = 2,
  kEphemeralSequential = 3,
  kContainer = 4,
  kTtl = 5,
  kTtlSequential = 6,
};

constexpr bool is_ephemeral(CreateMode mode) {
  return mode == CreateMode::kEphemeral || mode == CreateMode::kEphemeralSequential;
}
constexpr bool is_sequential(CreateMode mode) {
  return mode == CreateMode::kSequential || mode == CreateMode::kEphemeralSequential ||
         mode == CreateMode::kTtlSequential;
}
constexpr bool has_ttl(CreateMode mode) {
  return mode == CreateMode::kTtl || mode == CreateMode::kTtlSequential;
}

enum class EventType : int32_t {
  kCreated = 1,
  kDeleted = 2,
  kDataChanged = 3,
  kChildrenChanged = 4
};
enum class AddWatchMode : int32_t { kPersistent = 0, kRecursive = 1 };
enum class WatcherType : int32_t {
  kChild = 1,
  kData = 2,
  kAny = 3,
  kPersistent = 4,
  kRecursive = 5
};

struct Stat {
  Zxid czxid = 0;
  Zxid mzxid = 0;
  int64_t ctime = 0;
  int64_t mtime = 0;
  int32_t version = 0;
  int32_t cversion = 0;
  int32_t aversion = 0;
  SessionId ephemeral_owner = 0;
  int32_t data_length = 0;
  int32_t num_children = 0;
  Zxid pzxid = 0;

  static constexpr size_t kEncodedSize = 68;
  bool operator==(const Stat&) const = default;
};
BOOST_DESCRIBE_STRUCT(Stat, (),
                      (czxid, mzxid, ctime, mtime, version, cversion, aversion, ephemeral_owner,
                       data_length, num_children, pzxid))

// Both handshake records may be followed by a bool, read-only, which 3.4 clients leave out.
struct ConnectRequest {
  int32_t protocol_version = 0;
  Zxid last_zxid_seen = 0;
  int32_t timeout_ms = 0;
  SessionId session_id = 0;
  std::string_view password;
};
BOOST_DESCRIBE_STRUCT(ConnectRequest, (),
                      (protocol_version, last_zxid_seen, timeout_ms, session_id, password))

struct ConnectResponse {
  int32_t protocol_version = 0;
  int32_t timeout_ms = 0;
  SessionId session_id = 0;
  std::string_view password;
};
BOOST_DESCRIBE_STRUCT(ConnectResponse, (), (protocol_version, timeout_ms, session_id, password))

struct RequestHeader {
  int32_t xid = 0;
  Op op = Op::kError;

  static constexpr size_t kEncodedSize = 8;
};
BOOST_DESCRIBE_STRUCT(RequestHeader, (), (xid, op))

struct ReplyHeader {
  int32_t xid = 0;
  Zxid zxid = 0;
  Error error = Error::kOk;

  static constexpr size_t kEncodedSize = 16;
};
BOOST_DESCRIBE_STRUCT(ReplyHeader, (), (xid, zxid, error))

// Stands before each part of a multi; kMultiEnd ends the list.
struct MultiHeader {
  Op op = Op::kError;
  bool done = false;
  int32_t error = -1;
};
BOOST_DESCRIBE_STRUCT(MultiHeader, (), (op, done, error))

inline constexpr MultiHeader kMultiEnd{Op::kError, true, -1};

// Under Op::kCreateTtl it is followed by an int64 of milliseconds.
struct CreateRequest {
  std::string_view path;
  Data data;
  AclList acl;
  CreateMode mode = CreateMode::kPersistent;
};
BOOST_DESCRIBE_STRUCT(CreateRequest, (), (path, data, acl, mode))

// delete and check.
struct PathAndVersion {
  std::string_view path;
  int32_t version = kAnyVersion;
};
BOOST_DESCRIBE_STRUCT(PathAndVersion, (), (path, version))

// exists, getData and getChildren.
struct PathAndWatch {
  std::string_view path;
  bool watch = false;
};
BOOST_DESCRIBE_STRUCT(PathAndWatch, (), (path, watch))

struct SetDataRequest {
  std::string_view path;
  Data data;
  int32_t version = kAnyVersion;
};
BOOST_DESCRIBE_STRUCT(SetDataRequest, (), (path, data, version))

struct SetAclRequest {
  std::string_view path;
  AclList acl;
  int32_t aversion = kAnyVersion;
};
BOOST_DESCRIBE_STRUCT(SetAclRequest, (), (path, acl, aversion))

struct AddWatchRequest {
  std::string_view path;
  AddWatchMode mode = AddWatchMode::kPersistent;
};
BOOST_DESCRIBE_STRUCT(AddWatchRequest, (), (path, mode))

// checkWatches and removeWatches.
struct WatchSelector {
  std::string_view path;
  WatcherType type = WatcherType::kAny;
};
BOOST_DESCRIBE_STRUCT(WatchSelector, (), (path, type))

// Under Op::kSetWatches2 it is followed by PersistentWatches.
struct SetWatchesRequest {
  Zxid relative_zxid = 0;
  std::vector<std::string_view> data;
  std::vector<std::string_view> exist;
  std::vector<std::string_view> child;
};
BOOST_DESCRIBE_STRUCT(SetWatchesRequest, (), (relative_zxid, data, exist, child))

struct PersistentWatches {
  std::vector<std::string_view> persistent;
  std::vector<std::string_view> recursive;
};
BOOST_DESCRIBE_STRUCT(PersistentWatches, (), (persistent, recursive))

struct AuthRequest {
  int32_t type = 0;
  std::string_view scheme;
  std::string_view credential;
};
BOOST_DESCRIBE_STRUCT(AuthRequest, (), (type, scheme, credential))

struct ReconfigRequest {
  std::string_view joining;
  std::string_view leaving;
  std::string_view new_members;
  int64_t from_config = -1;
};
BOOST_DESCRIBE_STRUCT(ReconfigRequest, (), (joining, leaving, new_members, from_config))

struct WatchEvent {
  EventType type = EventType::kCreated;
  int32_t state = kStateConnected;
  std::string_view path;
};
BOOST_DESCRIBE_STRUCT(WatchEvent, (), (type, state, path))

// The tree's digest as it stood at a zxid.
struct Checkpoint {
  Zxid zxid = 0;
  uint64_t digest = 0;
};
BOOST_DESCRIBE_STRUCT(Checkpoint, (), (zxid, digest))

struct MemberStatus {
  int64_t id = 0;
  std::string mode;  // As in srvr.
  int64_t leader = -1;
  int64_t node_count = 0;
  int64_t digest_mismatches = 0;        // How often it has found its digest unlike the leader's.
  std::vector<Checkpoint> checkpoints;  // Oldest first; the last is the present state.
};
BOOST_DESCRIBE_STRUCT(MemberStatus, (),
                      (id, mode, leader, node_count, digest_mismatches, checkpoints))

// A part of a snapshot file, which holds the whole tree at one zxid.
struct BackupPiece {
  Zxid zxid = 0;
  int64_t total_size = 0;
  std::string_view bytes;
};
BOOST_DESCRIBE_STRUCT(BackupPiece, (), (zxid, total_size, bytes))

}  // namespace qfs::wire
