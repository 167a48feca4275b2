#pragma once

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace qfs::wire {

// A queue of bytes: written at the back, consumed from the front. Unlike std::string it does not
// fill what it reserves, so sockets and encoders write straight into it.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { std::free(bytes_); }

  char* data() { return bytes_ + begin_; }
  size_t size() const { return end_ - begin_; }
  size_t capacity() const { return capacity_; }
  bool empty() const { return begin_ == end_; }
  std::string_view view() const { return {bytes_ + begin_, size()}; }

  // Room for `count` more bytes, which commit() then adds. May move the contents.
  char* prepare(size_t count) {
    if (capacity_ - end_ < count) make_room(count);
    return bytes_ + end_;
  }
  void commit(size_t count) { end_ += count; }

  char* extend(size_t count) {
    char* room = prepare(count);
    commit(count);
    return room;
  }
  void append(std::string_view bytes) {
    if (!bytes.empty()) std::memcpy(extend(bytes.size()), bytes.data(), bytes.size());
  }

  void consume(size_t count) {
    begin_ += count;
    if (empty()) clear();
  }
  void truncate(size_t new_size) { end_ = begin_ + new_size; }
  void clear() { begin_ = end_ = 0; }

  void swap(Buffer& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(begin_, other.begin_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }

 private:
  void make_room(size_t count);

  char* bytes_ = nullptr;
  size_t begin_ = 0;
  size_t end_ = 0;
  size_t capacity_ = 0;
};

}  // namespace qfs::wire
