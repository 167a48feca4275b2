#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <type_traits>
#include <vector>

#include "protocol/wire/check.h"

namespace qfs::tree {

// Values under small ids, from 1. They never move, so growing takes no pause. The id that was
// freed last is given out first.
template <class T>
class Slots {
 public:
  T& operator[](uint32_t id) { return (*pages_[id / kPerPage])[id % kPerPage]; }
  const T& operator[](uint32_t id) const { return (*pages_[id / kPerPage])[id % kPerPage]; }

  uint32_t add() {
    if (!free_.empty()) {
      const uint32_t id = free_.back();
      free_.pop_back();
      return id;
    }
    QFS_CHECK(end_ < std::numeric_limits<uint32_t>::max());
    if (end_ / kPerPage == pages_.size()) pages_.push_back(std::make_unique<Page>());
    return end_++;
  }
  void remove(uint32_t id) {
    std::destroy_at(&(*this)[id]);
    std::construct_at(&(*this)[id]);
    free_.push_back(id);
  }

  uint32_t end() const { return end_; }  // All ids are below it; a free one holds T().
  size_t size() const { return end_ - 1 - free_.size(); }

 private:
  static constexpr uint32_t kPerPage = std::is_pointer_v<T> ? 4096 : 128;
  using Page = std::array<T, kPerPage>;

  std::vector<std::unique_ptr<Page>> pages_;
  std::deque<uint32_t> free_;
  uint32_t end_ = 1;
};

}  // namespace qfs::tree
