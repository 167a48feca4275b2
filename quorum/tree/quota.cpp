#include "quorum/tree/quota.h"

#include "protocol/wire/path.h"
#include "protocol/wire/text.h"

namespace qfs::tree {
namespace {

constexpr std::string_view kLimitsName = "zookeeper_limits";
constexpr std::string_view kStatsName = "zookeeper_stats";
constexpr size_t kMaxLimitsBytes = 256;  // Twice the longest that means anything.

// The value of `key` in text such as `count=5,bytes=-1=;byteHardLimit=-1;countHardLimit=9`.
// Negative if it is not set.
int64_t limit_in(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return -1;
  text.remove_prefix(at + key.size());
  return wire::parse_number<int64_t>(wire::trim(text.substr(0, text.find_first_of(",;="))))
      .value_or(-1);
}

}  // namespace

// Calls visit(quota, subject, its path) for each quota at or above `path`, outermost first. The
// subject is 0 if it does not exist.
template <class Visit>
void Quotas::for_each_over(std::string_view path, Visit visit) const {
  if (wire::is_within(path, kQuotaPath)) return;
  NodeId quota = root_;
  NodeId subject = kRoot;
  for (size_t start = 1; start < path.size();) {
    const size_t end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    quota = nodes_.child(quota, name);
    if (quota == 0) return;
    if (subject != 0) subject = nodes_.child(subject, name);
    if (nodes_.child(quota, kLimitsName) != 0) visit(quota, subject, path.substr(0, end));
    start = end + 1;
  }
}

bool Quotas::check(std::string_view path, Usage change, bool enforce) {
  std::string_view limits;
  std::string_view subject_path;
  Usage usage;
  for_each_over(path, [&](NodeId quota, NodeId subject, std::string_view where) {
    limits = nodes_.data(nodes_.child(quota, kLimitsName)).value_or("").substr(0, kMaxLimitsBytes);
    subject_path = where;
    usage = subject != 0 ? nodes_.usage(subject) : Usage();
  });
  const auto allows = [&](int64_t used, int64_t more, std::string_view key,
                          std::string_view hard_key) {
    if (more == 0) return true;
    const int64_t hard = limit_in(limits, hard_key);
    const int64_t limit = hard >= 0 ? hard : limit_in(limits, key);
    if (limit < 0 || used + more <= limit) return true;
    if (warning_.empty()) {
      warning_ = std::string(subject_path) + " exceeds its " + (hard >= 0 ? "hard" : "soft") +
                 " quota: " + std::string(key) + std::to_string(used + more) +
                 ", limit=" + std::to_string(limit);
    }
    return hard < 0 || !enforce;
  };
  return allows(usage.count, change.count, "count=", "countHardLimit=") &&
         allows(usage.bytes, change.bytes, "bytes=", "byteHardLimit=");
}

bool Quotas::allow_ephemeral(wire::SessionId owner, std::string_view path) {
  const size_t bytes = nodes_.ephemeral_bytes(owner) + kBytesPerEphemeral + path.size();
  if (bytes <= kMaxEphemeralBytesPerSession) return true;
  warning_ = "a session has reached the limit on its ephemerals: " +
             std::to_string(kMaxEphemeralBytesPerSession >> 20) +
             " MiB, each counted as its path and " + std::to_string(kBytesPerEphemeral) + " bytes";
  return false;
}

void Quotas::record_usage(std::string_view path) {
  for_each_over(path, [&](NodeId quota, NodeId subject, auto) { record(quota, subject); });
  const std::string_view name = wire::name_of(path);
  if (wire::is_within(path, kQuotaPath) && (name == kStatsName || name == kLimitsName)) {
    const std::string_view quota_path = wire::parent_of(path);
    record(nodes_.find(quota_path), nodes_.find(quota_path.substr(kQuotaPath.size())));
  }
}

void Quotas::record_all() {
  if (!any()) return;
  for (NodeId id = kRoot; id < nodes_.end(); ++id) {
    if (nodes_.exists(id) && nodes_.name(id) == kStatsName) record_usage(nodes_.path(id));
  }
}

void Quotas::record(NodeId quota, NodeId subject) {
  const NodeId stats = nodes_.child(quota, kStatsName);
  if (stats == 0) return;
  const Usage usage = subject != 0 ? nodes_.usage(subject) : Usage();
  const std::string text =
      "count=" + std::to_string(usage.count) + ",bytes=" + std::to_string(usage.bytes);
  journal_.set_data(stats, text, nodes_.get(stats).revision);
}

}  // namespace qfs::tree
