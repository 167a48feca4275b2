#pragma once

// The JSON lines of DIR/.events.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fusefs/vfs/session.h"

namespace qfs::vfs {

class EventStream {
 public:
  EventStream(std::string path, std::function<void()> on_line)
      : path_(std::move(path)), on_line_(std::move(on_line)) {}

  const std::string& path() const { return path_; }
  bool empty() const { return lines_.empty(); }
  void add(std::string_view line);
  // Waits until there is something.
  Task<std::string> read(size_t size);

 private:
  std::string path_;
  std::function<void()> on_line_;
  std::string lines_;
  size_t taken_ = 0;
  bool overflowed_ = false;
  Signal grown_;
};

class EventStreams {
 public:
  explicit EventStreams(const Settings& settings) : settings_(settings) {}

  void add(EventStream& stream) { streams_.push_back(&stream); }
  void remove(EventStream& stream) { std::erase(streams_, &stream); }
  bool empty() const { return streams_.empty(); }
  bool cover(std::string_view path) const;

  void changed(EventType type, std::string_view path);
  void failed(std::string_view type, std::string_view path, int error);
  void session_changed(std::string_view state);

 private:
  void tell(std::string_view type, std::string_view path, std::string_view more);

  const Settings& settings_;
  std::vector<EventStream*> streams_;
};

}  // namespace qfs::vfs
