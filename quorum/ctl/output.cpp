#include "quorum/ctl/output.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>

namespace qfs::ctl {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{200};

std::string json_string(std::string_view text, nlohmann::json::error_handler_t on_bad_byte) {
  return nlohmann::json(text).dump(-1, ' ', false, on_bad_byte);
}

std::string base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::string format_time(int64_t unix_ms) {
  const auto seconds = static_cast<std::time_t>(unix_ms / 1000);
  std::tm local{};
  if (localtime_r(&seconds, &local) == nullptr) return std::to_string(unix_ms);
  return fmt::format("{:%a %b %d %H:%M:%S %Z %Y}", local);
}

}  // namespace

Json::Json(std::string_view text)
    : encoded_(json_string(text, nlohmann::json::error_handler_t::replace)) {}

Json::Json(const wire::Stat& stat)
    : Json(object({{"czxid", stat.czxid},
                   {"mzxid", stat.mzxid},
                   {"ctime", stat.ctime},
                   {"mtime", stat.mtime},
                   {"version", stat.version},
                   {"cversion", stat.cversion},
                   {"aversion", stat.aversion},
                   {"ephemeralOwner", stat.ephemeral_owner},
                   {"dataLength", stat.data_length},
                   {"numChildren", stat.num_children},
                   {"pzxid", stat.pzxid}})) {}

Json Json::object(const Members& members) {
  Json result;
  result.encoded_ = '{';
  for (const auto& [name, value] : members) {
    if (result.encoded_.size() > 1) result.encoded_ += ',';
    result.encoded_.append(Json(name).encoded_).append(":").append(value.encoded_);
  }
  result.encoded_ += '}';
  return result;
}

Json::Members::value_type data_member(const std::optional<std::string>& data) {
  const Json text(data);
  const bool lossless =
      !data || text.encoded() == json_string(*data, nlohmann::json::error_handler_t::ignore);
  if (lossless) return {"data", text};
  return {"dataBase64", base64(*data)};
}

void print(std::string_view bytes) {
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), stdout);
}

void print_line(std::string_view text) {
  print(text);
  print("\n");
}

// As zkCli prints it.
void print_stat(const wire::Stat& stat) {
  const auto hex = [](int64_t id) { return fmt::format("{:#x}", static_cast<uint64_t>(id)); };
  print(fmt::format(
      "cZxid = {}\nctime = {}\nmZxid = {}\nmtime = {}\npZxid = {}\ncversion = {}\n"
      "dataVersion = {}\naclVersion = {}\nephemeralOwner = {}\ndataLength = {}\nnumChildren = {}\n",
      hex(stat.czxid), format_time(stat.ctime), hex(stat.mzxid), format_time(stat.mtime),
      hex(stat.pzxid), stat.cversion, stat.version, stat.aversion, hex(stat.ephemeral_owner),
      stat.data_length, stat.num_children));
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:{}}", row[column], widths[column] + 2);
    }
    print_line(line.erase(line.find_last_not_of(' ') + 1));
  }
}

void complain(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("quorumctl: {}\n", printable(message)).c_str(), stderr);
}

std::string printable(std::string_view text) {
  std::string safe;
  for (const unsigned char letter : text) {
    if (letter < ' ' || letter == 0x7F) {
      safe += fmt::format("\\x{:02x}", letter);
    } else {
      safe += static_cast<char>(letter);
    }
  }
  return safe;
}

Progress::Progress(std::string label)
    : label_(std::move(label)),
      next_(std::chrono::steady_clock::now() + kProgressInterval),
      enabled_(isatty(STDERR_FILENO) == 1) {}

Progress::~Progress() {
  if (shown_) std::fputs("\r\033[K", stderr);
}

void Progress::update(uint64_t done, uint64_t total) {
  if (!enabled_ || std::chrono::steady_clock::now() < next_) return;
  next_ = std::chrono::steady_clock::now() + kProgressInterval;
  shown_ = true;
  const std::string amount =
      total == 0 ? std::to_string(done) : fmt::format("{}%", done * 100 / total);
  std::fputs(fmt::format("\r{}: {}\033[K", label_, amount).c_str(), stderr);
}

}  // namespace qfs::ctl
