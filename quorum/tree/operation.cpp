#include "quorum/tree/operation.h"

namespace qfs::tree {
namespace {

using wire::Op;

constexpr std::string_view kNullVector = "\xff\xff\xff\xff";

bool skip_acl(wire::Reader& in, std::string_view& encoded) {
  const std::string_view start = in.rest();
  const auto count = in.take<int32_t>();
  int32_t perms = 0;
  std::string_view text;
  for (int32_t i = 0; i < count && in.ok(); ++i) in.read(perms, text, text);
  encoded = start.substr(0, start.size() - in.rest().size());
  return in.ok() && count >= -1;
}

}  // namespace

bool decode_operation(Op op, wire::Reader& in, Operation& operation) {
  operation.op = op;
  in.read(operation.path);
  switch (op) {
    case Op::kCreate:
    case Op::kCreate2:
    case Op::kCreateContainer:
    case Op::kCreateTtl:
      return in.read(operation.data) && skip_acl(in, operation.acl) && in.read(operation.mode) &&
             (op != Op::kCreateTtl || in.read(operation.ttl_ms));
    case Op::kDelete:
    case Op::kCheck: return in.read(operation.version);
    case Op::kSetData: return in.read(operation.data, operation.version);
    case Op::kSetAcl: return skip_acl(in, operation.acl) && in.read(operation.version);
    default: return false;
  }
}

bool decode_multi(std::string_view body, std::vector<Operation>& parts) {
  parts.clear();
  wire::Reader in(body);
  for (wire::MultiHeader header; in.read(header);) {
    if (header.done) return true;
    Operation& part = parts.emplace_back();
    if (header.op == Op::kSetAcl || !decode_operation(header.op, in, part) ||
        !is_known(part.mode) || part.acl == kNullVector) {
      return false;
    }
    // Only within a multi do the flags alone make a container.
    if (part.mode == wire::CreateMode::kContainer) part.op = Op::kCreateContainer;
  }
  return false;
}

}  // namespace qfs::tree
