#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/wire/records.h"

namespace qfs::ctl {

// An encoded JSON value. In text, bytes that are not UTF-8 become U+FFFD.
class Json {
 public:
  using Members = std::vector<std::pair<std::string_view, Json>>;

  Json() = default;  // null
  Json(std::string_view text);
  Json(const std::string& text) : Json(std::string_view(text)) {}
  Json(const char* text) : Json(std::string_view(text)) {}
  Json(bool value) : encoded_(value ? "true" : "false") {}
  Json(std::integral auto number) : encoded_(std::to_string(number)) {}
  Json(const wire::Stat& stat);
  template <class T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  static Json object(const Members& members);
  template <class Items>
  static Json array(const Items& items) {
    Json list;
    list.encoded_ = '[';
    for (const auto& item : items) {
      if (list.encoded_.size() > 1) list.encoded_ += ',';
      list.encoded_ += Json(item).encoded_;
    }
    list.encoded_ += ']';
    return list;
  }

  const std::string& encoded() const { return encoded_; }

 private:
  std::string encoded_ = "null";
};

// The member "data", or "dataBase64" if the bytes are not UTF-8.
Json::Members::value_type data_member(const std::optional<std::string>& data);

// To standard output. A failure shows when main() flushes it.
void print(std::string_view bytes);
void print_line(std::string_view text);
inline void print_json(const Json::Members& members) {
  print_line(Json::object(members).encoded());
}
void print_stat(const wire::Stat& stat);
void print_table(const std::vector<std::vector<std::string>>& rows);

// One line to standard error.
void complain(std::string_view message);

// Text that a server or another user chose, with its control characters spelled out.
std::string printable(std::string_view text);

// A line on standard error that shows how far a long job is, if that is a terminal.
class Progress {
 public:
  explicit Progress(std::string label);
  ~Progress();

  // Cheap enough to call for every item. A total of 0 is unknown.
  void update(uint64_t done, uint64_t total = 0);

 private:
  std::string label_;
  std::chrono::steady_clock::time_point next_;
  bool enabled_;
  bool shown_ = false;
};

}  // namespace qfs::ctl
