#include "protocol/load/nodes.h"

#include <fmt/core.h>

#include <random>

namespace qfs::load {

Nodes::Nodes(std::string root, const Shape& shape, uint32_t value_size, wire::AclList acl)
    : root_(std::move(root)),
      parents_(shape.parents),
      value_size_(value_size),
      acl_(std::move(acl)),
      path_(parent_path(0) + "/n-00000000"),
      // A few nodes' text stays in the cache; that of many is too long for a snapshot to compress.
      text_bits_(shape.nodes <= 10'000 ? 14 : 22),
      text_((size_t{1} << text_bits_) + size_t{2} * value_size, '\0') {
  std::mt19937_64 random;  // Unseeded: a later run expects the same values.
  uint64_t bits = 0;
  for (size_t i = 0; i < text_.size(); ++i) {
    bits = i % 10 == 0 ? random() : bits >> 6;
    text_[i] = static_cast<char>('0' + (bits & 63));
  }
}

std::string Nodes::parent_path(uint32_t parent) const {
  return fmt::format("{}/p-{:08x}", root_, parent);
}

template <class Request>
Template::Template(Nodes& nodes, wire::Op op, const Request& request)
    : nodes_(nodes),
      op_(op),
      path_end_(sizeof(int32_t) + request.path.size()),
      bytes_(encode(request)) {}

Template Template::get(Nodes& nodes, bool watch) {
  return {nodes, wire::Op::kGetData, wire::PathAndWatch{nodes.path(0), watch}};
}

Template Template::set(Nodes& nodes) {
  return {nodes, wire::Op::kSetData, wire::SetDataRequest{nodes.path(0), nodes.value(0, 0)}};
}

Template Template::create(Nodes& nodes, wire::CreateMode mode) {
  return {nodes, wire::Op::kCreate,
          wire::CreateRequest{nodes.path(0), nodes.value(0, 0), nodes.acl(), mode}};
}

}  // namespace qfs::load
