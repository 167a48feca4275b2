#include "fusefs/vfs/kernel.h"

namespace qfs::vfs {

void Inodes::remember(const NodePtr& node) {
  if (node->lookups++ == 0) held_.emplace(node->id, node);
}

NodePtr Inodes::forget(InodeId id, uint64_t lookups) {
  const auto found = held_.find(id);
  if (id == kRootId || found == held_.end()) return nullptr;
  found->second->lookups -= std::min(lookups, found->second->lookups);
  if (found->second->lookups > 0) return nullptr;
  found->second->attributes_in_kernel = false;
  return std::move(held_.extract(found).mapped());
}

void Inodes::invalidate(Node& node) {
  if (std::exchange(node.attributes_in_kernel, false) && !kernel_.invalidate_attributes(node.id)) {
    retries_.push_back(node.id);
  }
}

void Inodes::invalidate_all() {
  for (const auto& [id, node] : held_) invalidate(*node);
}

void Inodes::retry_invalidations() {
  std::erase_if(retries_, [this](InodeId id) {
    return !held_.contains(id) || kernel_.invalidate_attributes(id);
  });
}

}  // namespace qfs::vfs
