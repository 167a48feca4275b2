#pragma once

// Memory for File::overwrite(). The device reads straight from it, a piece for each physical page.
// So a large buffer asks for huge pages, which can halve the time of a write.

#include <cstddef>
#include <span>

namespace qfs::storage {

class DirectBuffer {
 public:
  DirectBuffer() = default;
  DirectBuffer(const DirectBuffer&) = delete;
  DirectBuffer& operator=(const DirectBuffer&) = delete;
  ~DirectBuffer() { release(); }

  void reserve(size_t bytes);  // The contents are lost.
  char* data() const { return usable_.data(); }
  size_t size() const { return usable_.size(); }

 private:
  void release();

  std::span<char> mapped_;
  std::span<char> usable_;
};

}  // namespace qfs::storage
