#include <algorithm>
#include <deque>

#include "fusefs/vfs/cache.h"

namespace qfs::vfs {

void Cache::on_disconnected() {
  ++epoch_;
  is_behind_ = true;
  resync_ = {};
  inodes_.invalidate_all();
}

void Cache::resync() {
  missed_events_ = false;
  resync_ = compare_all();
}

Task<> Cache::caught_up() {
  while (is_behind_) co_await compared_.next();
}

// Reading anew all that somebody may be watching announces the differences.
Task<> Cache::compare_all() {
  co_await attempt(freshen(root()));
  co_await attempt(survey(root()));
  for (std::deque<NodePtr> waiting(1, root()); !waiting.empty(); waiting.pop_front()) {
    const NodePtr directory = waiting.front();
    if (!directory->is_live() || !directory->listing) continue;
    if (is_watched(*directory)) {
      if (directory->listing->complete) co_await attempt(list(directory));
      co_await attempt(refresh_children(directory));
    }
    for (const auto& [name, entry] : directory->children().entries) {
      if (entry.node && entry.node->listing) waiting.push_back(entry.node);
    }
  }
  is_behind_ = false;
  compared_.wake();
}

void Cache::tick() {
  constexpr size_t kMaxRechecked = 1024;
  constexpr std::chrono::seconds kInterval{1};
  inodes_.retry_invalidations();
  trim();
  const Clock::time_point now = Clock::now();
  if (!session_.is_ready() || now < next_recheck_) return;
  next_recheck_ = now + kInterval;
  if (missed_events_ && announcer_.is_idle() && !resync_.running()) {
    ++epoch_;  // An evicted child cannot have been marked as outdated.
    resync();
  }

  // What is read is rechecked then. This is for those who only wait for events.
  std::vector<NodePtr> in_use(1, root());
  for (auto node = by_use_.begin(); node != by_use_.end() && in_use.size() < kMaxRechecked;
       ++node) {
    in_use.push_back(entry_of(*node).node);
  }
  for (const NodePtr& node : in_use) {
    if (!node->is_held() || now - node->checked < kLifetime - kInterval) continue;
    if (node->listing && node->listing->complete && node->is_readable()) {
      background_.spawn(list(node));
    } else {
      start_fetch(node);
    }
  }
}

void Cache::touch(Node& node) {
  if (!node.is_linked()) return;
  node.unlink();
  by_use_.push_front(node);
}

void Cache::on_forgotten(Node& node) {
  if (!node.is_linked() || bytes_ <= settings_.cache_bytes) return;
  node.unlink();
  by_use_.push_back(node);
}

bool Cache::kernel_is_full() const {
  return inodes_.size() * (kNodeCost + kEntryCost) > settings_.cache_bytes / 4 * 3;
}

void Cache::trim() {
  constexpr int kMaxSpared = 32;
  const bool kernel_holds_much =
      inodes_.size() * (kNodeCost + kEntryCost) > settings_.cache_bytes / 2;
  for (int spared = 0; bytes_ > settings_.cache_bytes && spared < kMaxSpared;) {
    Node& node = by_use_.back();
    // Its children, the kernel, open files and calls under way all hold references.
    if (!node.is_root() && entry_of(node).node.use_count() == 1) {
      evict(node);
      continue;
    }
    const size_t before = bytes_;
    shrink(node);
    if (bytes_ == before) ++spared;
    touch(node);
    if (kernel_holds_much && !node.is_root() && node.is_held() && node.handles.empty() &&
        announcer_.drops_waiting() < kMaxSpared) {
      const Node* top = &node;
      while (!top->parent->is_root()) top = top->parent.get();
      announcer_.drop_from_kernel(entry_of(*top).node);
    }
  }
}

void Cache::evict(Node& node) {
  while (node.listing && !node.listing->entries.empty()) {
    erase_entry(node, node.listing->entries.begin());
  }
  const NodePtr directory = node.parent;
  const auto entry = directory->listing->entries.find(node.name);
  unlink(entry->second);
  if (!directory->listing->complete) erase_entry(*directory, entry);
}

// Frees what can go of a node that must stay.
void Cache::shrink(Node& node) {
  set_data(node, nullptr);
  Listing* listing = node.listing.get();
  if (listing == nullptr || !listing->complete || !node.handles.empty()) return;
  // A directory that may be watched needs its names to tell a difference, so they go last.
  const bool is_far_over = bytes_ > settings_.cache_bytes + settings_.cache_bytes / 8;
  if (node.is_held() && listing->entries.size() <= kMaxSurveyed && !is_far_over) return;
  listing->complete = false;
  listing->surveyed_epoch = 0;
  for (auto entry = listing->entries.begin(); entry != listing->entries.end();) {
    const auto known = entry++;
    if (!known->second.node) erase_entry(node, known);
  }
}

}  // namespace qfs::vfs
