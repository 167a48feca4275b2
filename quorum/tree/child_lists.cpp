#include "quorum/tree/child_lists.h"

namespace qfs::tree {
namespace {

constexpr size_t kMaxBytes = size_t{4} << 20;

}  // namespace

const std::string* ChildLists::find(NodeId parent) const {
  const auto found = lists_.find(parent);
  return found == lists_.end() ? nullptr : &found->second;
}

void ChildLists::keep(NodeId parent, std::string_view encoded) {
  if (encoded.size() > kMaxBytes) return;
  // Starting afresh is enough: a list in demand is back after one miss.
  if (bytes_ + encoded.size() > kMaxBytes) *this = {};
  bytes_ += encoded.size();
  lists_.emplace(parent, encoded);
}

void ChildLists::forget(NodeId parent) {
  const auto found = lists_.find(parent);
  if (found == lists_.end()) return;
  bytes_ -= found->second.size();
  lists_.erase(found);
}

}  // namespace qfs::tree
