#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace qfs::tree {

inline void prefetch_line(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");  // Else GCC takes the caller for one without effect, and drops the call.
}

// Finds non-zero ids by the hash of a key that is kept elsewhere. It is many small tables with
// linear probing, so that growing one takes no noticeable pause.
class IdIndex {
 public:
  // The id for which `matches` holds, or 0.
  template <class Matches>
  uint32_t find(uint64_t hash, Matches matches) const {
    const Shard& shard = shards_[hash >> kShardShift];
    if (shard.used == 0) return 0;
    const uint32_t tag = tag_of(hash);
    for (size_t at = shard.home(tag); shard.slots[at].id != 0; at = shard.after(at)) {
      if (shard.slots[at].tag == tag && matches(shard.slots[at].id)) return shard.slots[at].id;
    }
    return 0;
  }

  void insert(uint64_t hash, uint32_t id);
  void erase(uint64_t hash, uint32_t id);

  void prefetch(uint64_t hash) const {
    const Shard& shard = shards_[hash >> kShardShift];
    prefetch_line(shard.slots.data() + shard.home(tag_of(hash)));
  }

 private:
  static constexpr int kShardShift = 56;

  struct Slot {
    uint32_t tag = 0;  // Enough of the hash to place the id without looking at its key.
    uint32_t id = 0;
  };

  struct Shard {
    size_t home(uint32_t tag) const { return tag * slots.size() >> 32; }
    size_t after(size_t at) const { return at + 1 == slots.size() ? 0 : at + 1; }
    void place(Slot slot);
    void refit();

    std::vector<Slot> slots;
    size_t used = 0;
  };

  static uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash >> 24); }

  std::array<Shard, size_t{1} << (64 - kShardShift)> shards_;
};

}  // namespace qfs::tree
