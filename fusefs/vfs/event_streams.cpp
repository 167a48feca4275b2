#include "fusefs/vfs/event_streams.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "fusefs/vfs/names.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {
namespace {

constexpr size_t kMaxUnread = size_t{1} << 20;

bool covers(const EventStream& stream, std::string_view path) {
  return wire::is_within(path, stream.path()) &&
         (stream.path() != "/" || !wire::is_within(path, kHomePath));
}

// A valid path is UTF-8 without control characters, so this is all that JSON asks.
std::string escaped(std::string_view path) {
  std::string text;
  for (const char byte : path) {
    if (byte == '"' || byte == '\\') text += '\\';
    text += byte;
  }
  return text;
}

}  // namespace

void EventStream::add(std::string_view line) {
  if (overflowed_) return;
  overflowed_ = lines_.size() + line.size() > kMaxUnread;
  lines_ += overflowed_ ? "{\"type\":\"overflow\"}\n" : line;
  grown_.wake();
  on_line_();
}

Task<std::string> EventStream::read(size_t size) {
  while (lines_.empty()) co_await grown_.next();
  std::string text = lines_.substr(taken_, size);
  taken_ += text.size();
  // Lines come again once the reader has the overflow line, so all that it missed is before that.
  if (taken_ == lines_.size()) overflowed_ = false;
  if (2 * taken_ >= lines_.size()) lines_.erase(0, std::exchange(taken_, 0));
  co_return std::move(text);
}

bool EventStreams::cover(std::string_view path) const {
  return std::ranges::any_of(streams_, [&](const auto* stream) { return covers(*stream, path); });
}

void EventStreams::changed(EventType type, std::string_view path) {
  if (type == EventType::kChildrenChanged || wire::name_of(path) == kPinName) return;
  if (type == EventType::kDataChanged) return tell("changed", path, "");
  tell(type == EventType::kCreated ? "created" : "deleted", path, "");
}

void EventStreams::failed(std::string_view type, std::string_view path, int error) {
  tell(type, path, fmt::format(R"(,"error":"{}")", strerrorname_np(error)));
}

void EventStreams::session_changed(std::string_view state) {
  const std::string line = fmt::format("{{\"type\":\"session\",\"state\":\"{}\"}}\n", state);
  for (EventStream* stream : streams_) stream->add(line);
}

void EventStreams::tell(std::string_view type, std::string_view path, std::string_view more) {
  if (!cover(path)) return;
  const std::string_view below_root =
      settings_.root == "/" ? path : path.substr(settings_.root.size());
  const std::string line = fmt::format("{{\"type\":\"{}\",\"path\":\"{}\"{}}}\n", type,
                                       below_root.empty() ? "/" : escaped(below_root), more);
  for (EventStream* stream : streams_) {
    if (covers(*stream, path)) stream->add(line);
  }
}

}  // namespace qfs::vfs
