#include "quorum/admin/words.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>

#include "quorum/admin/facts.h"
#include "quorum/admin/text.h"

namespace qfs::admin {
namespace {

using replica::Mode;
using replica::Report;

std::string lines_of(const Facts& facts, std::string_view prefix, std::string_view separator) {
  std::string text;
  for (const Fact& fact : facts) {
    text += fmt::format("{}{}{}{}\n", prefix, fact.name, separator, printable(text_of(fact)));
  }
  return text;
}

std::string session_details(const ConnectionFacts& facts) {
  const replica::ClientTraffic& traffic = facts.client.traffic;
  return fmt::format(
      ",sid={},lop={},est={},to={},lcxid={},lzxid={},lresp={},llat={},minlat={},avglat={},maxlat={"
      "}",
      hex(facts.client.session), facts.last_operation, facts.connection.connected_at_ms,
      facts.client.timeout_ms, hex(traffic.last_xid), hex(traffic.last_zxid),
      facts.last_reply_at_ms, facts.last_latency_ms, facts.latency.min,
      static_cast<int64_t>(facts.latency.average), facts.latency.max);
}

std::string connection_lines(Member& member, bool in_detail) {
  std::string text;
  for (const ConnectionFacts& facts : connection_facts(member)) {
    const replica::ClientReport& client = facts.client;
    text += fmt::format(" /{}[{}](queued={},recved={},sent={}{})\n", facts.connection.address,
                        client.id != 0 ? 1 : 0, client.queued, client.traffic.received,
                        client.traffic.sent,
                        in_detail && client.session != 0 ? session_details(facts) : "");
  }
  return text + '\n';
}

std::string server_summary(Member& member, const Report& report, std::string_view clients) {
  const replica::Traffic& traffic = report.traffic;
  const LatencySummary latency = summarize(traffic);
  std::string text = fmt::format(
      "Zookeeper version: {}\n{}{}Latency min/avg/max: {}/{:.4f}/{}\nReceived: {}\nSent: {}\n"
      "Connections: {}\nOutstanding: {}\nZxid: {}\nMode: {}\nNode count: {}\n",
      version(),
      report.mode == Mode::kReadOnly ? "READ-ONLY mode; serving only read-only clients\n" : "",
      clients, latency.min, latency.average, latency.max, traffic.received, traffic.sent,
      member.connection_count(), report.outstanding_requests, hex(member.replica().tree().zxid()),
      replica::name_of(report.mode), node_count(member));
  if (report.mode != Mode::kLeader) return text;
  return text + fmt::format("Proposal sizes last/min/max: {}/{}/{}\n", traffic.last_proposal_bytes,
                            traffic.min_proposal_bytes, traffic.max_proposal_bytes);
}

std::string word_ruok(Member&, const Report&) { return "imok"; }

std::string word_isro(Member&, const Report& report) {
  if (report.mode == Mode::kNotServing) return "null";
  return report.mode == Mode::kReadOnly ? "ro" : "rw";
}

std::string word_envi(Member&, const Report&) {
  return "Environment:\n" + lines_of(environment(), "", "=");
}

std::string word_srvr(Member& member, const Report& report) {
  return server_summary(member, report, "");
}

std::string word_stat(Member& member, const Report& report) {
  return server_summary(member, report, "Clients:\n" + connection_lines(member, false));
}

std::string word_cons(Member& member, const Report&) { return connection_lines(member, true); }

std::string word_mntr(Member& member, const Report& report) {
  return lines_of(monitored(member, report), "zk_", "\t");
}

std::string word_conf(Member& member, const Report&) {
  std::string text = lines_of(configuration(member), "", "=");
  if (member.config().replica.servers.empty()) return text;
  return fmt::format("{}membership: \n{}", text,
                     member.replica().tree().data(tree::kConfigPath).value_or(""));
}

std::string word_dirs(Member& member, const Report&) {
  return lines_of(directory_sizes(member), "", ": ");
}

std::string word_hash(Member& member, const Report&) {
  const tree::Tree& tree = member.replica().tree();
  return fmt::format("{}: {}\n", hex(tree.zxid()), static_cast<int64_t>(tree.digest()));
}

std::string word_wchs(Member&, const Report& report) {
  const replica::WatchSummary& summary = report.data_watches;
  return fmt::format("{} connections watching {} paths\nTotal watches:{}\n", summary.connections,
                     summary.paths, summary.watches);
}

std::string word_wchc(Member& member, const Report&) {
  std::string text;
  for (const auto& [session, paths] : watched_paths(member)) {
    text += hex(session) + '\n';
    for (const std::string& path : paths) text += '\t' + printable(path) + '\n';
  }
  return text + '\n';
}

std::string word_wchp(Member& member, const Report&) {
  std::string text;
  for_each_watcher(member, [&](const std::string& path, wire::SessionId session, bool is_new_path) {
    if (is_new_path) text += printable(path) + '\n';
    text += '\t' + hex(session) + '\n';
  });
  return text + '\n';
}

// Apache groups by deadline. Here it is the latest possible one: a whole timeout from now.
std::string by_deadline(Member& member, std::string_view title,
                        const std::map<int32_t, std::vector<std::string>>& by_timeout) {
  std::string text;
  size_t total = 0;
  for (const auto& [timeout_ms, items] : by_timeout) {
    text += fmt::format("{} expire at {:%a %b %d %T UTC %Y}:\n\t{}\n", items.size(),
                        fmt::gmtime((member.wall_time_ms() + timeout_ms) / 1000),
                        fmt::join(items, "\n\t"));
    total += items.size();
  }
  return fmt::format("{} Sets ({})/({}):\n{}", title, by_timeout.size(), total, text);
}

std::string word_dump(Member& member, const Report&) {
  std::map<int32_t, std::vector<std::string>> sessions;
  for (const tree::Session& session : member.replica().tree().sessions()) {
    sessions[session.timeout_ms].push_back(hex(session.id));
  }
  const auto ephemerals = ephemerals_by_session(member);
  std::string text =
      fmt::format("SessionTracker dump:\n{}ephemeral nodes dump:\nSessions with Ephemerals ({}):\n",
                  by_deadline(member, "Session", sessions), ephemerals.size());
  for (const auto& [session, paths] : ephemerals) {
    text += fmt::format("{}:\n\t{}\n", hex(session), fmt::join(paths, "\n\t"));
  }
  std::map<int32_t, std::vector<std::string>> connections;
  for (const ConnectionFacts& facts : connection_facts(member)) {
    connections[facts.client.timeout_ms].push_back(
        fmt::format("ip: /{} sessionId: {}", facts.connection.address, hex(facts.client.session)));
  }
  return text + "Connections dump:\n" + by_deadline(member, "Connections", connections);
}

std::string word_crst(Member& member, const Report&) {
  member.replica().reset_client_traffic();
  return "Connection stats reset.\n";
}

std::string word_srst(Member& member, const Report&) {
  member.replica().reset_traffic();
  return "Server stats reset.\n";
}

struct Word {
  std::string_view name;
  std::string (*answer)(Member&, const Report&);
  bool needs_quorum = true;
};

constexpr std::array<Word, 16> kWords{{{"ruok", word_ruok, false},
                                       {"isro", word_isro, false},
                                       {"envi", word_envi, false},
                                       {"srvr", word_srvr},
                                       {"stat", word_stat},
                                       {"cons", word_cons},
                                       {"mntr", word_mntr},
                                       {"conf", word_conf},
                                       {"dirs", word_dirs},
                                       {"hash", word_hash},
                                       {"wchs", word_wchs},
                                       {"wchc", word_wchc},
                                       {"wchp", word_wchp},
                                       {"dump", word_dump},
                                       {"crst", word_crst},
                                       {"srst", word_srst}}};

}  // namespace

std::string answer_word(std::string_view word, Member& member) {
  const auto* known = std::ranges::find(kWords, word, &Word::name);
  if (known == kWords.end()) return {};
  if (!member.config().admin.allows(word)) {
    return fmt::format("{} is not executed because it is not in the whitelist.\n", word);
  }
  const Report report = member.replica().report();
  if (known->needs_quorum && report.mode == Mode::kNotServing) {
    return fmt::format("{}\n", kNotServing);
  }
  return known->answer(member, report);
}

}  // namespace qfs::admin
