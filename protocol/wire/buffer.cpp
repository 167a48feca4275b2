#include "protocol/wire/buffer.h"

#include <algorithm>
#include <new>

namespace qfs::wire {

void Buffer::make_room(size_t count) {
  const size_t used = size();
  // Sliding only past as many bytes as are moved keeps appending linear.
  if (begin_ >= used && begin_ > 0) {
    std::memcpy(bytes_, bytes_ + begin_, used);
    begin_ = 0;
    end_ = used;
    if (capacity_ - end_ >= count) return;
  }
  const size_t wanted = std::max({end_ + count, capacity_ * 2, size_t{256}});
  auto* grown = static_cast<char*>(std::realloc(bytes_, wanted));
  if (grown == nullptr) throw std::bad_alloc();
  bytes_ = grown;
  capacity_ = wanted;
}

}  // namespace qfs::wire
