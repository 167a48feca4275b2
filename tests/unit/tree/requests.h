#pragma once

// Encoded requests, and snapshots in one call, for the tree's tests.

#include <string>
#include <vector>

#include "quorum/tree/tree.h"

namespace qfs::tree::testing {

template <class... Values>
std::string encode(const Values&... values) {
  wire::Buffer out;
  wire::Writer(out).write(values...);
  return std::string(out.view());
}

struct Request {
  wire::Op op;
  std::string body;
};

inline Request create(std::string_view path, wire::Data data = "", int flags = 0,
                      const wire::AclList& acl = wire::open_acl(),
                      wire::Op op = wire::Op::kCreate) {
  return {op, encode(path, data, acl, flags)};
}
inline Request create_ttl(std::string_view path, int64_t ttl_ms, int flags = 5) {
  return {wire::Op::kCreateTtl, create(path, "", flags).body + encode(ttl_ms)};
}
inline Request erase(std::string_view path, int32_t version = -1) {
  return {wire::Op::kDelete, encode(path, version)};
}
inline Request check(std::string_view path, int32_t version = -1) {
  return {wire::Op::kCheck, encode(path, version)};
}
inline Request set_data(std::string_view path, wire::Data data, int32_t version = -1) {
  return {wire::Op::kSetData, encode(path, data, version)};
}
inline Request set_acl(std::string_view path, const wire::AclList& acl, int32_t version = -1) {
  return {wire::Op::kSetAcl, encode(path, acl, version)};
}
inline Request multi(const std::vector<Request>& parts) {
  std::string body;
  for (const Request& part : parts) body += encode(wire::MultiHeader{part.op}) + part.body;
  return {wire::Op::kMulti, body + encode(wire::kMultiEnd)};
}

// With the empty one at the end.
inline std::vector<std::string> snapshot_of(Tree& tree, size_t chunk_bytes = 1 << 18) {
  tree.begin_snapshot();
  std::vector<std::string> chunks;
  while (!chunks.emplace_back(tree.next_snapshot_chunk(chunk_bytes)).empty()) {
  }
  return chunks;
}

inline std::optional<Tree> load(const std::vector<std::string>& chunks) {
  Tree tree;
  for (const std::string& chunk : chunks) {
    if (!tree.load_snapshot_chunk(chunk)) return std::nullopt;
  }
  return tree;
}

}  // namespace qfs::tree::testing
