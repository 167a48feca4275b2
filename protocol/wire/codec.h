#pragma once

// ZooKeeper's encoding: big-endian, no padding, no tags. A struct described with
// BOOST_DESCRIBE_STRUCT is encoded as its members in order. A variant, which only our own
// protocols use, is one byte for its index and then its value.

#include <boost/describe/class.hpp>
#include <boost/describe/members.hpp>
#include <boost/endian/conversion.hpp>
#include <boost/mp11/algorithm.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "protocol/wire/buffer.h"

namespace qfs::wire {

// A znode's data. Null and empty are distinct values.
using Data = std::optional<std::string_view>;

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

template <class T>
concept Record = boost::describe::has_describe_members<T>::value;

template <Record T, class Visit>
inline void for_each_member(Visit visit) {
  boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(
      visit);
}

template <Scalar T>
inline char* store(char* at, T value) {
  boost::endian::endian_store<T, sizeof(T), boost::endian::order::big>(
      reinterpret_cast<unsigned char*>(at), value);
  return at + sizeof(T);
}

template <Scalar T>
inline T load(const char* at) {
  return boost::endian::endian_load<T, sizeof(T), boost::endian::order::big>(
      reinterpret_cast<const unsigned char*>(at));
}

// Appends values to a Buffer.
class Writer {
 public:
  explicit Writer(Buffer& out) : out_(out) {}

  template <class... Values>
  void write(const Values&... values) {
    (put(values), ...);
  }

  // Leaves room for a length, which end_frame() fills in.
  size_t begin_frame() {
    out_.extend(sizeof(int32_t));
    return out_.size();
  }
  void end_frame(size_t start) {
    store(out_.data() + start - sizeof(int32_t), static_cast<int32_t>(out_.size() - start));
  }

  template <class... Values>
  void frame(const Values&... values) {
    const size_t start = begin_frame();
    write(values...);
    end_frame(start);
  }

 private:
  template <Scalar T>
  void put(T value) {
    store(out_.extend(sizeof(T)), value);
  }
  void put(bool value) { *out_.extend(1) = value ? 1 : 0; }
  void put(std::string_view text) {
    put(static_cast<int32_t>(text.size()));
    out_.append(text);
  }
  void put(const std::string& text) { put(std::string_view(text)); }
  void put(const char*) = delete;  // It would silently become a bool.
  template <class Text>
  void put(const std::optional<Text>& data) {
    data ? put(*data) : put(int32_t{-1});
  }
  template <class T>
  void put(const std::vector<T>& items) {
    put(static_cast<int32_t>(items.size()));
    for (const T& item : items) put(item);
  }
  template <class... Ts>
  void put(const std::variant<Ts...>& choice) {
    put(static_cast<uint8_t>(choice.index()));
    std::visit([this](const auto& value) { this->put(value); }, choice);
  }
  template <Record T>
  [[gnu::flatten]] void put(const T& record) {
    if constexpr (requires { T::kEncodedSize; }) {
      char* at = out_.extend(T::kEncodedSize);
      for_each_member<T>([&](auto member) { at = store(at, record.*member.pointer); });
    } else {
      for_each_member<T>([&](auto member) { put(record.*member.pointer); });
    }
  }

  Buffer& out_;
};

// Takes values from bytes that it does not own; string_views point into them. Once the input has
// ended early, ok() stays false and all later values are empty. A null string or vector is read as
// an empty one.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  template <class... Values>
  bool read(Values&... values) {
    (get(values), ...);
    return ok_;
  }
  template <class T>
  T take() {
    T value{};
    get(value);
    return value;
  }
  std::string_view take_bytes(size_t count) {
    if (count > rest_.size()) return fail();
    const std::string_view bytes(rest_.data(), count);
    rest_.remove_prefix(count);
    return bytes;
  }

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view fail() {
    ok_ = false;
    rest_ = {};
    return {};
  }

  template <Scalar T>
  void get(T& value) {
    const std::string_view bytes = take_bytes(sizeof(T));
    value = bytes.empty() ? T{} : load<T>(bytes.data());
  }
  void get(bool& value) { value = take<uint8_t>() != 0; }
  void get(Data& data) {
    const auto length = take<int32_t>();
    data = length == -1 ? Data() : take_bytes(static_cast<uint32_t>(length));
  }
  void get(std::optional<std::string>& data) { data = take<Data>(); }
  void get(std::string_view& text) { text = take<Data>().value_or(std::string_view()); }
  void get(std::string& text) { text = take<std::string_view>(); }
  template <class T>
  void get(std::vector<T>& items) {
    items.clear();
    const auto count = take<int32_t>();
    if (count < -1) fail();
    // Nothing is reserved: the count is only a claim until the items have been read.
    for (int32_t i = 0; i < count && ok_; ++i) get(items.emplace_back());
  }
  template <class... Ts>
  void get(std::variant<Ts...>& choice) {
    const auto index = take<uint8_t>();
    if (index >= sizeof...(Ts)) return void(fail());
    boost::mp11::mp_with_index<sizeof...(Ts)>(
        index, [&](auto chosen) { this->get(choice.template emplace<chosen>()); });
  }
  template <Record T>
  void get(T& record) {
    for_each_member<T>([&](auto member) { get(record.*member.pointer); });
  }

  std::string_view rest_;
  bool ok_ = true;
};

// The first frame of a byte stream.
struct Frame {
  enum class State : uint8_t { kWhole, kPartial, kTooLarge };
  State state;
  std::string_view payload;  // If whole.
  size_t size;               // With the length prefix: what to consume, or what to wait for.
};

inline Frame peek_frame(std::string_view stream, size_t max_payload) {
  constexpr size_t kPrefix = sizeof(int32_t);
  if (stream.size() < kPrefix) return {Frame::State::kPartial, {}, kPrefix};
  const size_t length = load<uint32_t>(stream.data());
  if (length > max_payload) return {Frame::State::kTooLarge, {}, kPrefix + length};
  if (stream.size() - kPrefix < length) return {Frame::State::kPartial, {}, kPrefix + length};
  return {Frame::State::kWhole, {stream.data() + kPrefix, length}, kPrefix + length};
}

}  // namespace qfs::wire
