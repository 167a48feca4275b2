#pragma once

#include <bit>
#include <cstdint>
#include <initializer_list>

namespace qfs::sim {

// SplitMix64. Unlike the standard distributions, it gives the same numbers with every library.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  uint64_t below(uint64_t bound) { return next() % bound; }
  uint64_t between(uint64_t low, uint64_t high) { return low + below(high - low + 1); }
  bool one_in(uint64_t odds) { return odds != 0 && below(odds) == 0; }  // 0 is never.

  // Each order of magnitude is about as likely as the next.
  uint64_t spread(uint64_t low, uint64_t high) {
    return low + below(((high - low) >> below(std::bit_width(high / low))) + 1);
  }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  template <class Items>
  auto& among(Items& items) {
    return items[below(items.size())];
  }

 private:
  uint64_t state_;
};

}  // namespace qfs::sim
