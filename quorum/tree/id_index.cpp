#include "quorum/tree/id_index.h"

#include <utility>

#include "protocol/wire/check.h"

namespace qfs::tree {
namespace {

constexpr size_t kSpareSlots = 8;

}  // namespace

void IdIndex::Shard::place(Slot slot) {
  size_t at = home(slot.tag);
  while (slots[at].id != 0) at = after(at);
  slots[at] = slot;
}

void IdIndex::Shard::refit() {
  for (const Slot slot : std::exchange(slots, std::vector<Slot>(used * 2 + kSpareSlots))) {
    if (slot.id != 0) place(slot);
  }
}

void IdIndex::insert(uint64_t hash, uint32_t id) {
  Shard& shard = shards_[hash >> kShardShift];
  if (++shard.used * 4 > shard.slots.size() * 3) shard.refit();
  shard.place({tag_of(hash), id});
}

void IdIndex::erase(uint64_t hash, uint32_t id) {
  Shard& shard = shards_[hash >> kShardShift];
  std::vector<Slot>& slots = shard.slots;
  size_t hole = shard.home(tag_of(hash));
  for (; slots[hole].id != id; hole = shard.after(hole)) QFS_CHECK(slots[hole].id != 0);

  // Later slots of the run move back, unless that would put them before their home.
  for (size_t at = shard.after(hole); slots[at].id != 0; at = shard.after(at)) {
    const size_t home = shard.home(slots[at].tag);
    const bool stays = hole < at ? hole < home && home <= at : hole < home || home <= at;
    if (!stays) slots[std::exchange(hole, at)] = slots[at];
  }
  slots[hole] = {};
  if ((--shard.used + kSpareSlots) * 6 < slots.size()) shard.refit();
}

}  // namespace qfs::tree
