#pragma once

#include <array>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstddef>
#include <vector>

namespace qfs::tree {

// Memory for records of any size, which no amount of churn can fragment: the records of one size
// class are packed without gaps, and the last one moves into the place of one that is released.
class RecordHeap {
 public:
  RecordHeap() = default;
  RecordHeap(const RecordHeap&) = delete;
  RecordHeap& operator=(const RecordHeap&) = delete;
  ~RecordHeap();

  // The room that a record of this size gets. A record may be resized in place while that is equal.
  static size_t room_for(size_t size);

  void* allocate(size_t size);
  // True if another record now stands at this address. Its former bytes stay readable until the
  // next call.
  bool release(void* record, size_t size);

 private:
  static constexpr size_t kAlignment = 8;
  static constexpr size_t kLargestPacked = 4096;

  struct SizeClass {
    std::vector<char*> pages;
    size_t used = 0;  // Bytes of the last page.
  };

  char* take_page(bool will_fill);
  void give_page(char* page);

  std::array<SizeClass, kLargestPacked / kAlignment + 1> classes_;
  boost::unordered_flat_set<void*> large_;
  std::vector<char*> regions_;
  std::vector<char*> warm_pages_;  // Free, and still resident.
  std::vector<char*> cold_pages_;
};

}  // namespace qfs::tree
