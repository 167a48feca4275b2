#include "quorum/storage/direct_buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "protocol/wire/check.h"

namespace qfs::storage {
namespace {

constexpr size_t kSmallBufferBytes = size_t{32} << 10;
constexpr size_t kHugePageBytes = size_t{2} << 20;

}  // namespace

void DirectBuffer::reserve(size_t bytes) {
  const bool is_oversized = usable_.size() > kHugePageBytes && bytes < usable_.size() / 64;
  if (bytes <= usable_.size() && !is_oversized) return;
  const bool is_large = bytes > kSmallBufferBytes || is_oversized;  // One huge page is kept.
  release();
  const size_t size = is_large ? std::bit_ceil(std::max(bytes, kHugePageBytes)) : kSmallBufferBytes;
  size_t room = is_large ? size + kHugePageBytes : size;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  QFS_CHECK(start != MAP_FAILED);
  mapped_ = {static_cast<char*>(start), room};
  if (is_large) madvise(std::align(kHugePageBytes, size, start, room), size, MADV_HUGEPAGE);
  usable_ = {static_cast<char*>(start), size};
}

void DirectBuffer::release() {
  if (!mapped_.empty()) munmap(mapped_.data(), mapped_.size());
}

}  // namespace qfs::storage
