#pragma once

// Write requests, decoded without allocating.

#include <string_view>
#include <vector>

#include "protocol/wire/records.h"

namespace qfs::tree {

struct Operation {
  wire::Op op = wire::Op::kError;
  std::string_view path;
  wire::Data data;
  std::string_view acl;  // Still encoded.
  wire::CreateMode mode = wire::CreateMode::kPersistent;
  int64_t ttl_ms = -1;
  int32_t version = wire::kAnyVersion;
};

constexpr bool is_known(wire::CreateMode mode) {
  return mode >= wire::CreateMode::kPersistent && mode <= wire::CreateMode::kTtlSequential;
}

// Both are false if the request is malformed.
bool decode_operation(wire::Op op, wire::Reader& in, Operation& operation);
bool decode_multi(std::string_view body, std::vector<Operation>& parts);

}  // namespace qfs::tree
