#include "quorum/tree/snapshot.h"

#include <algorithm>

#include "quorum/tree/quota.h"

namespace qfs::tree {
namespace {

using Kind = Lifetime::Kind;

constexpr uint64_t kFormat = 1;
constexpr size_t kMaxVarintSize = 10;
constexpr NodeId kLookAhead = 8;
constexpr size_t kDecodeBatch = 16;
constexpr size_t kMostCatchingUp = 32;  // Times the size that is asked for.

// A record's first number.
enum Tag : uint8_t { kHeader = 1, kSession = 2, kAcl = 3, kEnd = 4, kNode = 16 };
// Added to kNode.
enum NodeFlag : uint8_t { kHasChildren = 1, kNullData = 2, kRevised = 4, kSpecial = 8 };

// Small differences of either sign become small numbers.
uint64_t difference(int64_t value, int64_t base) {
  const uint64_t delta = static_cast<uint64_t>(value) - static_cast<uint64_t>(base);
  return delta << 1 ^ -(delta >> 63);
}

void put(wire::Buffer& out, uint64_t number) {
  char* const start = out.prepare(kMaxVarintSize);
  char* at = start;
  for (; number >= 0x80; number >>= 7) *at++ = static_cast<char>(number | 0x80);
  *at++ = static_cast<char>(number);
  out.commit(at - start);
}

void put(wire::Buffer& out, std::string_view bytes) {
  put(out, bytes.size());
  out.append(bytes);
}

template <class... Fields>
void put_all(wire::Buffer& out, const Fields&... fields) {
  (put(out, fields), ...);
}

}  // namespace

template <class... Fields>
void SnapshotEncoder::write_record(const Fields&... fields) {
  const size_t start = pending_.size();
  put_all(pending_, fields...);
  pending_sizes_.push_back(pending_.size() - start);
}

SnapshotEncoder::SnapshotEncoder(State& state)
    : nodes_(state.nodes),
      digest_(state.digest()),
      node_count_(nodes_.size()),
      settled_(nodes_.end()),
      acl_numbers_(nodes_.acls().end()) {
  write_record(kHeader, kFormat, state.zxid);
  for (const Session& session : state.sessions.sorted()) {
    write_record(kSession, session.id, static_cast<uint32_t>(session.timeout_ms),
                 static_cast<uint32_t>(session.generation),
                 std::string_view(session.password_hash.data(), session.password_hash.size()));
  }
  nodes_.observe(this);
}

std::string SnapshotEncoder::next_chunk(size_t max_bytes) {
  // Or the old images that writes leave here could pile up to a second copy of the tree.
  if (pending_.size() / 2 > max_bytes)
    max_bytes = std::min(pending_.size() / 2, kMostCatchingUp * max_bytes);
  for (; (pending_.empty() || pending_.size() < max_bytes) && nodes_written_ < node_count_;
       ++cursor_) {
    QFS_CHECK(cursor_ < settled_.size());
    nodes_.prefetch(cursor_ + kLookAhead);
    if (nodes_.exists(cursor_)) before_change(cursor_);
  }
  size_t size = 0;
  for (; !pending_sizes_.empty() && (size == 0 || size < max_bytes); pending_sizes_.pop_front()) {
    size += pending_sizes_.front();
  }
  std::string chunk(pending_.view().substr(0, size));
  pending_.consume(size);
  return chunk;
}

void SnapshotEncoder::before_change(NodeId id) {
  // Parents come first. An ancestor that is still due has not changed, or it would not be.
  for (; is_due(id); id = nodes_.parent(id)) lineage_.push_back(id);
  for (; !lineage_.empty(); lineage_.pop_back()) write_node(lineage_.back());
}

void SnapshotEncoder::after_insert(NodeId id) {
  if (is_due(id)) settled_[id] = true;
}

void SnapshotEncoder::write_node(NodeId id) {
  const Node node = nodes_.get(id);
  uint32_t& acl_number = acl_numbers_[node.acl];
  if (acl_number == 0) {
    acl_number = ++acls_written_;
    write_record(kAcl, nodes_.acls()[node.acl].encoded);
  }
  const auto& [mzxid, mtime, version] = node.revision;
  const bool has_children = nodes_.first_child(id) != 0;
  const bool revised = mzxid != node.czxid || mtime != node.ctime || version != 0;
  const int tag = kNode | (has_children ? kHasChildren : 0) | (node.data ? 0 : kNullData) |
                  (revised ? kRevised : 0) | (node.is_special() ? kSpecial : 0);
  if (has_children) nodes_.label(id) = ++parents_written_;

  const size_t start = pending_.size();
  put_all(pending_, tag, id == kRoot ? 0 : nodes_.label(nodes_.parent(id)), acl_number,
          difference(node.czxid, std::exchange(last_czxid_, node.czxid)),
          difference(node.ctime, std::exchange(last_ctime_, node.ctime)));
  if (revised) {
    put_all(pending_, difference(mzxid, node.czxid), difference(mtime, node.ctime),
            static_cast<uint32_t>(version));
  }
  if (node.is_special()) {
    put_all(pending_, difference(node.history.pzxid, node.czxid), node.history.created,
            static_cast<uint32_t>(node.aversion), static_cast<uint8_t>(node.lifetime.kind),
            node.lifetime.value);
  }
  put(pending_, node.name);
  if (node.data) put(pending_, *node.data);
  pending_sizes_.push_back(pending_.size() - start);

  settled_[id] = true;
  if (++nodes_written_ == node_count_) write_record(kEnd, node_count_, digest_);
}

// Once it has met a fault, ok() stays false and all later values are empty.
class SnapshotDecoder::Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }

  uint64_t number() {
    uint64_t value = 0;
    for (size_t i = 0; i < std::min(rest_.size(), kMaxVarintSize); ++i) {
      value |= static_cast<uint64_t>(rest_[i] & 0x7F) << (7 * i);
      if ((rest_[i] & 0x80) == 0) {
        rest_.remove_prefix(i + 1);
        return value;
      }
    }
    fail();
    return 0;
  }
  int32_t int32() { return static_cast<int32_t>(number()); }
  int64_t relative_to(int64_t base) {
    const uint64_t coded = number();
    return static_cast<int64_t>(static_cast<uint64_t>(base) + (coded >> 1 ^ -(coded & 1)));
  }
  std::string_view bytes() {
    const uint64_t size = number();
    if (size > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

 private:
  void fail() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view rest_;
  bool ok_ = true;
};

SnapshotDecoder::SnapshotDecoder(State& empty) : state_(empty) {
  QFS_CHECK(empty.nodes.size() == 0);
  empty.nodes.begin_loading();
}

bool SnapshotDecoder::add_chunk(std::string_view chunk) {
  if (chunk.empty()) return stage_ == Stage::kEnded;
  Input in(chunk);
  bool good = true;
  while (good && !in.empty()) good = read_record(in) && in.ok();
  if (good && insert_decoded()) return true;
  stage_ = Stage::kFailed;
  return false;
}

bool SnapshotDecoder::read_record(Input& in) {
  const uint64_t tag = in.number();
  if (stage_ == Stage::kHeader) {
    if (tag != kHeader || in.number() != kFormat) return false;
    state_.zxid = static_cast<wire::Zxid>(in.number());
    stage_ = Stage::kBody;
    return state_.zxid >= 0;
  }
  if (stage_ != Stage::kBody) return false;
  switch (tag) {
    case kSession: return read_session(in);
    case kAcl: return read_acl(in);
    case kEnd: return read_end(in);
    default: return tag / kNode == 1 && read_node(in, static_cast<uint8_t>(tag));
  }
}

bool SnapshotDecoder::read_session(Input& in) {
  Session session{static_cast<wire::SessionId>(in.number()), in.int32(), in.int32()};
  const std::string_view hash = in.bytes();
  hash.copy(session.password_hash.data(), session.password_hash.size());
  return hash.size() == session.password_hash.size() && state_.sessions.add(session);
}

bool SnapshotDecoder::read_acl(Input& in) {
  wire::AclList list;
  if (!wire::Reader(in.bytes()).read(list)) return false;
  acls_.push_back(state_.nodes.acls().intern(list));
  return true;
}

bool SnapshotDecoder::read_node(Input& in, uint8_t flags) {
  const uint64_t parent = in.number();
  const uint64_t acl = in.number();
  if (acl == 0 || acl >= acls_.size()) return false;
  last_czxid_ = in.relative_to(last_czxid_);
  last_ctime_ = in.relative_to(last_ctime_);
  // In place: a copy would have to wait for each of the small stores below.
  Node& node = decoded_.emplace_back(Node(), parent, (flags & kHasChildren) != 0).node;
  node.acl = acls_[acl];
  node.czxid = node.revision.mzxid = node.history.pzxid = last_czxid_;
  node.ctime = node.revision.mtime = last_ctime_;
  if ((flags & kRevised) != 0) {
    node.revision = {in.relative_to(node.czxid), in.relative_to(node.ctime), in.int32()};
  }
  if ((flags & kSpecial) != 0) {
    node.history = {in.relative_to(node.czxid), in.number()};
    node.aversion = in.int32();
    const uint64_t kind = in.number();
    const auto value = static_cast<int64_t>(in.number());
    node.lifetime = {static_cast<Kind>(kind), value};
    if (kind > static_cast<uint8_t>(Kind::kTtl)) return false;
    if (node.lifetime.kind == Kind::kTtl && (value < 1 || value > kMaxTtlMs)) return false;
    if (node.lifetime.kind == Kind::kEphemeral &&
        ((flags & kHasChildren) != 0 || state_.sessions.find(value) == nullptr)) {
      return false;
    }
  }
  node.name = in.bytes();
  if ((flags & kNullData) == 0) node.data = in.bytes();

  if (parent < parents_.size()) state_.nodes.prefetch_child(parents_[parent], node.name);
  return decoded_.size() < kDecodeBatch || insert_decoded();
}

bool SnapshotDecoder::insert_decoded() {
  Nodes& nodes = state_.nodes;
  for (const auto& [node, parent, has_children] : decoded_) {
    const bool is_root = nodes.size() == 0;
    if (parent >= parents_.size() || (parent == 0) != is_root || node.name.empty() != is_root ||
        node.name.contains('/') || nodes.child(parents_[parent], node.name) != 0) {
      return false;
    }
    const NodeId id = nodes.insert(parents_[parent], node);
    if (has_children) parents_.push_back(id);
  }
  decoded_.clear();
  return true;
}

bool SnapshotDecoder::read_end(Input& in) {
  Nodes& nodes = state_.nodes;
  if (!insert_decoded() || in.number() != nodes.size() || in.number() != state_.digest()) {
    return false;
  }
  nodes.end_loading();
  stage_ = Stage::kEnded;
  return std::ranges::all_of(std::array{kQuotaPath, kConfigPath}, [&](std::string_view path) {
    const NodeId id = nodes.find(path);
    return id != 0 && nodes.lifetime(id).kind == Kind::kPersistent;
  });
}

}  // namespace qfs::tree
