#include "quorum/tree/record_heap.h"

#include <sys/mman.h>

#include <bit>
#include <cstring>
#include <new>

namespace qfs::tree {
namespace {

constexpr size_t kPageSize = size_t{64} << 10;
constexpr size_t kRegionSize = size_t{4} << 20;
constexpr size_t kMaxWarmPages = 16;

}  // namespace

RecordHeap::~RecordHeap() {
  for (void* record : large_) operator delete(record);
  for (char* region : regions_) munmap(region, kRegionSize);
}

size_t RecordHeap::room_for(size_t size) {
  const size_t step = size < 256 ? kAlignment : std::bit_floor(size) / 16;
  return (size + step - 1) & ~(step - 1);
}

void* RecordHeap::allocate(size_t size) {
  const size_t room = room_for(size);
  if (room > kLargestPacked) return *large_.insert(operator new(room)).first;
  SizeClass& same = classes_[room / kAlignment];
  if (same.pages.empty() || same.used + room > kPageSize) {
    same.pages.push_back(take_page(!same.pages.empty()));
    same.used = 0;
  }
  same.used += room;
  return same.pages.back() + same.used - room;
}

bool RecordHeap::release(void* record, size_t size) {
  const size_t room = room_for(size);
  if (room > kLargestPacked) {
    large_.erase(record);
    operator delete(record);
    return false;
  }
  SizeClass& same = classes_[room / kAlignment];
  if (same.used == 0) {
    give_page(same.pages.back());
    same.pages.pop_back();
    same.used = kPageSize / room * room;
  }
  same.used -= room;
  const char* last = same.pages.back() + same.used;
  if (last == record) return false;
  std::memcpy(record, last, room);
  return true;
}

char* RecordHeap::take_page(bool will_fill) {
  if (!warm_pages_.empty()) {
    char* page = warm_pages_.back();
    warm_pages_.pop_back();
    return page;
  }
  if (cold_pages_.empty()) {
    void* region =
        mmap(nullptr, kRegionSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) throw std::bad_alloc();
    regions_.push_back(static_cast<char*>(region));
    for (size_t end = kRegionSize; end > 0; end -= kPageSize) {
      cold_pages_.push_back(regions_.back() + end - kPageSize);
    }
  }
  char* page = cold_pages_.back();
  cold_pages_.pop_back();
  // Only a hint: one call costs less than a fault for each 4 KiB.
  if (will_fill) madvise(page, kPageSize, MADV_POPULATE_WRITE);
  return page;
}

void RecordHeap::give_page(char* page) {
  if (warm_pages_.size() < kMaxWarmPages) {
    warm_pages_.push_back(page);
  } else {
    madvise(page, kPageSize, MADV_DONTNEED);
    cold_pages_.push_back(page);
  }
}

}  // namespace qfs::tree
