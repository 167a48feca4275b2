#pragma once

// What four-letter words, JSON commands and metrics have in common, gathered once for all three.

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "quorum/admin/member.h"
#include "quorum/admin/version.h"

namespace qfs::admin {

inline constexpr std::string_view kNotServing =
    "This ZooKeeper instance is not currently serving requests";

struct Fact {
  enum class Kind : uint8_t { kGauge, kCounter };
  std::string_view name;
  std::variant<int64_t, double, std::string> value;
  std::string_view help = {};
  Kind kind = Kind::kGauge;
};
using Facts = std::vector<Fact>;

std::string text_of(const Fact& fact);

Facts monitored(Member& member, const replica::Report& report);  // mntr, under Apache's names.
Facts own_metrics(Member& member, const replica::Report& report);
Facts configuration(Member& member);
Facts directory_sizes(Member& member);
Facts environment();

// In milliseconds, of reads and writes together.
struct LatencySummary {
  int64_t min = 0;
  double average = 0;
  int64_t max = 0;
};
LatencySummary summarize(const replica::Traffic& traffic);

int64_t node_count(Member& member);  // As Apache counts: the root twice.

struct ConnectionFacts {
  Connection connection;
  replica::ClientReport client;  // All zero until it has begun a handshake.
  std::string_view last_operation;
  int64_t last_reply_at_ms = 0;
  int64_t last_latency_ms = 0;
  LatencySummary latency;
};
std::vector<ConnectionFacts> connection_facts(Member& member);

// Path by path, in no order, since sorting a million would stall the member. As in Apache, child
// watches are left out.
using VisitWatcher =
    std::function<void(const std::string& path, wire::SessionId session, bool is_new_path)>;
void for_each_watcher(Member& member, const VisitWatcher& visit);

using PathsBySession = std::map<wire::SessionId, std::vector<std::string>>;
PathsBySession watched_paths(Member& member);

PathsBySession ephemerals_by_session(Member& member);

}  // namespace qfs::admin
