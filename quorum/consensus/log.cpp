#include "quorum/consensus/log.h"

#include <utility>

#include "protocol/wire/check.h"
#include "quorum/consensus/membership.h"

namespace qfs::consensus {

Log::Log(const Recovered& recovered)
    : base_(recovered.base),
      last_(recovered.last),
      epoch_starts_(recovered.epoch_starts),
      memberships_{{recovered.snapshot.position.index, recovered.snapshot.membership}},
      handed_(last_.index),
      durable_(last_.index) {
  QFS_CHECK(holds(recovered.snapshot.position) && holds(last_));
  for (const Entry& entry : recovered.memberships) note_membership(entry);
}

Position Log::position_at(Index index) const {
  QFS_CHECK(index >= base_.index && index <= last_.index);
  const auto next = std::ranges::upper_bound(epoch_starts_, index, {}, &Position::index);
  return {next == epoch_starts_.begin() ? base_.epoch : std::prev(next)->epoch, index};
}

bool Log::holds(Position position) const {
  return position.index >= base_.index && position.index <= last_.index &&
         position_at(position.index) == position;
}

Position Log::last_within(Position bound) const {
  Index index = std::min(bound.index, last_.index);
  const auto later = std::ranges::upper_bound(epoch_starts_, bound.epoch, {}, &Position::epoch);
  if (later != epoch_starts_.end()) index = std::min(index, later->index - 1);
  return index < base_.index || base_.epoch > bound.epoch ? Position() : position_at(index);
}

const Entry* Log::cached(Index index) const {
  if (index > last_.index || last_.index - index >= cache_.size()) return nullptr;
  return &cache_[cache_.size() - 1 - (last_.index - index)];
}

const Membership& Log::membership_at(Index index) const {
  const auto next = memberships_.upper_bound(index);
  QFS_CHECK(next != memberships_.begin());
  return std::prev(next)->second;
}

void Log::note_membership(const Entry& entry) {
  auto membership = decode_membership(*entry.payload);
  QFS_CHECK(membership.has_value());
  memberships_[entry.position.index] = std::move(*membership);
}

void Log::append(Entry entry) {
  QFS_CHECK(entry.position.index == last_.index + 1 && entry.position.epoch >= last_.epoch);
  if (entry.position.epoch != last_.epoch) epoch_starts_.push_back(entry.position);
  if (entry.kind != EntryKind::kData) note_membership(entry);
  last_ = entry.position;
  cached_bytes_ += weight_of(entry);
  unwritten_bytes_ += weight_of(entry);
  cache_.push_back(std::move(entry));
}

void Log::truncate_from(Index index) {
  QFS_CHECK(index > memberships_.begin()->first);
  last_ = position_at(index - 1);
  for (; !cache_.empty() && cache_.back().position.index >= index; cache_.pop_back()) {
    cached_bytes_ -= weight_of(cache_.back());
    if (cache_.back().position.index > handed_) unwritten_bytes_ -= weight_of(cache_.back());
  }
  std::erase_if(epoch_starts_, [&](Position start) { return start.index >= index; });
  memberships_.erase(memberships_.lower_bound(index), memberships_.end());
  // A write that is under way still lands, but what it holds from here on no longer counts.
  handed_ = std::min(handed_, last_.index);
  durable_ = std::min(durable_, last_.index);
}

void Log::restore(const SnapshotInfo& snapshot, Index committed) {
  QFS_CHECK(committed < snapshot.position.index);
  base_ = last_ = snapshot.position;
  epoch_starts_.clear();
  memberships_ = {{base_.index, snapshot.membership}};
  cache_.clear();
  cached_bytes_ = unwritten_bytes_ = 0;
  snapshot_ = snapshot;
  handed_ = std::min(handed_, committed);
  durable_ = std::min(durable_, committed);
}

void Log::forget_before(Index index) {
  if (index <= base_.index + 1) return;
  QFS_CHECK(index - 1 <= durable_);
  base_ = position_at(index - 1);
  std::erase_if(epoch_starts_, [&](Position start) { return start.index < index; });
  while (memberships_.size() > 1 && std::next(memberships_.begin())->first < index) {
    memberships_.erase(memberships_.begin());
  }
}

void Log::evict(Index unneeded, size_t limit) {
  for (; !cache_.empty(); cache_.pop_front()) {
    const Index index = cache_.front().position.index;
    if (index > durable_ || (index > unneeded && cached_bytes_ <= limit)) break;
    cached_bytes_ -= weight_of(cache_.front());
  }
}

Index Log::begin_write(Write& write, size_t max_bytes) {
  if (snapshot_) {
    write.snapshot = std::exchange(snapshot_, std::nullopt);
    handed_ = base_.index;
  }
  size_t bytes = 0;
  while (handed_ < last_.index && bytes < max_bytes) {
    write.entries.push_back(*cached(++handed_));
    bytes += weight_of(write.entries.back());
  }
  unwritten_bytes_ -= bytes;
  return handed_;
}

}  // namespace qfs::consensus
