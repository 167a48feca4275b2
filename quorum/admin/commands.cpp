// /commands/NAME, in the shapes of Apache's AdminServer.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "quorum/admin/facts.h"
#include "quorum/admin/pages.h"
#include "quorum/admin/text.h"

namespace qfs::admin {
namespace {

using Json = nlohmann::json;
using replica::Mode;
using replica::Report;

Json object_of(const Facts& facts) {
  Json object = Json::object();
  for (const Fact& fact : facts) {
    std::visit([&](const auto& value) { object[std::string(fact.name)] = value; }, fact.value);
  }
  return object;
}

Json connection_json(const ConnectionFacts& facts) {
  const replica::ClientReport& client = facts.client;
  return object_of({{"remote_socket_address", facts.connection.address},
                    {"interest_ops", int64_t{client.id != 0}},
                    {"outstanding_requests", static_cast<int64_t>(client.queued)},
                    {"packets_received", static_cast<int64_t>(client.traffic.received)},
                    {"packets_sent", static_cast<int64_t>(client.traffic.sent)},
                    {"session_id", client.session},
                    {"last_operation", std::string(facts.last_operation)},
                    {"established", facts.connection.connected_at_ms},
                    {"session_timeout", client.timeout_ms},
                    {"last_cxid", client.traffic.last_xid},
                    {"last_zxid", client.traffic.last_zxid},
                    {"last_response_time", facts.last_reply_at_ms},
                    {"last_latency", facts.last_latency_ms},
                    {"min_latency", facts.latency.min},
                    {"avg_latency", facts.latency.average},
                    {"max_latency", facts.latency.max}});
}

Json json_ruok(Member&, const Report&) { return Json::object(); }
Json json_envi(Member&, const Report&) { return object_of(environment()); }
Json json_dirs(Member& member, const Report&) { return object_of(directory_sizes(member)); }
Json json_mntr(Member& member, const Report& report) {
  return object_of(monitored(member, report));
}
Json json_isro(Member&, const Report& report) {
  return {{"read_only", report.mode == Mode::kReadOnly}};
}

Json json_srvr(Member& member, const Report& report) {
  Json stats = json_mntr(member, report);
  stats["last_processed_zxid"] = member.replica().tree().zxid();
  stats["num_alive_client_connections"] = member.connection_count();
  Json answer = json_isro(member, report);
  answer["version"] = version();
  answer["node_count"] = node_count(member);
  answer["server_stats"] = std::move(stats);
  return answer;
}

Json json_cons(Member& member, const Report&) {
  Json answer{{"connections", Json::array()}, {"secure_connections", Json::array()}};
  for (const ConnectionFacts& facts : connection_facts(member)) {
    answer[facts.connection.on_secure_port ? "secure_connections" : "connections"].push_back(
        connection_json(facts));
  }
  return answer;
}

Json json_stat(Member& member, const Report& report) {
  Json answer = json_srvr(member, report);
  answer.update(json_cons(member, report));
  return answer;
}

// conf's keys, in snake case.
Json json_conf(Member& member, const Report&) {
  Json answer;
  for (const Json plain = object_of(configuration(member)); const auto& item : plain.items()) {
    std::string key;
    for (const char letter : item.key()) {
      if (std::isupper(letter) != 0) key += '_';
      key += static_cast<char>(std::tolower(letter));
    }
    answer[key] = item.value();
  }
  return answer;
}

Json json_leader(Member& member, const Report& report) {
  Json answer{{"is_leader", report.mode == Mode::kLeader}, {"leader_id", report.leader}};
  const std::string_view members = member.replica().tree().data(tree::kConfigPath).value_or("");
  for (const wire::ServerLine& line : wire::parse_server_lines(members)) {
    if (line.id == report.leader) answer["leader_ip"] = line.host;
  }
  return answer;
}

Json json_hash(Member& member, const Report&) {
  const tree::Tree& tree = member.replica().tree();
  const Json digest{{"zxid", tree.zxid()}, {"digest", static_cast<int64_t>(tree.digest())}};
  return {{"digests", Json::array({digest})}};
}

Json json_wchs(Member&, const Report& report) {
  const replica::WatchSummary& summary = report.data_watches;
  return {{"num_connections", summary.connections},
          {"num_paths", summary.paths},
          {"num_total_watches", summary.watches}};
}

Json keyed_by_session(const PathsBySession& paths_by_session) {
  Json object = Json::object();
  for (const auto& [session, paths] : paths_by_session) object[std::to_string(session)] = paths;
  return object;
}

Json json_wchc(Member& member, const Report&) {
  return {{"session_id_to_watched_paths", keyed_by_session(watched_paths(member))}};
}

Json json_wchp(Member& member, const Report&) {
  Json paths = Json::object();
  for_each_watcher(member, [&](const std::string& path, wire::SessionId session, bool) {
    paths[path].push_back(session);
  });
  return {{"path_to_session_ids", std::move(paths)}};
}

Json json_dump(Member& member, const Report&) {
  Json sessions = Json::object();
  const int64_t now = member.wall_time_ms();
  for (const tree::Session& session : member.replica().tree().sessions()) {
    sessions[std::to_string(now + session.timeout_ms)].push_back(session.id);
  }
  return {{"expiry_time_to_session_ids", std::move(sessions)},
          {"session_id_to_ephemeral_paths", keyed_by_session(ephemerals_by_session(member))}};
}

Json json_crst(Member& member, const Report&) {
  member.replica().reset_client_traffic();
  return Json::object();
}

Json json_srst(Member& member, const Report&) {
  member.replica().reset_traffic();
  return Json::object();
}

enum class Audience : uint8_t { kAnyone, kWhitelisted };

struct JsonCommand {
  std::string_view name;
  std::string_view word;
  Json (*answer)(Member&, const Report&);
  Audience audience = Audience::kWhitelisted;
  std::string_view alias = {};
};

constexpr std::array<JsonCommand, 17> kCommands{{
    {"configuration", "conf", json_conf, Audience::kWhitelisted, "config"},
    {"connection_stat_reset", "crst", json_crst},
    {"connections", "cons", json_cons},
    {"dirs", "dirs", json_dirs, Audience::kAnyone},
    {"dump", "dump", json_dump},
    {"environment", "envi", json_envi, Audience::kWhitelisted, "env"},
    {"hash", "hash", json_hash},
    {"is_read_only", "isro", json_isro, Audience::kAnyone},
    {"leader", "lead", json_leader, Audience::kAnyone},
    {"monitor", "mntr", json_mntr, Audience::kAnyone},
    {"ruok", "ruok", json_ruok, Audience::kAnyone},
    {"server_stats", "srvr", json_srvr, Audience::kAnyone},
    {"stat_reset", "srst", json_srst},
    {"stats", "stat", json_stat},
    {"watch_summary", "wchs", json_wchs, Audience::kAnyone},
    {"watches", "wchc", json_wchc},
    {"watches_by_path", "wchp", json_wchp},
}};

Page json_page(unsigned status, std::string_view command, Json body, const Json& error = nullptr) {
  body["command"] = command;
  body["error"] = error;
  return {status, body.dump(2, ' ', false, Json::error_handler_t::replace) + '\n',
          "application/json"};
}

}  // namespace

Page command_page(std::string_view name, Member& member) {
  if (name.empty()) {
    Json names;
    for (const JsonCommand& command : kCommands) names["commands"].push_back(command.name);
    return json_page(200, name, std::move(names));
  }
  const auto* command = std::ranges::find_if(kCommands, [&](const JsonCommand& each) {
    return name == each.name || name == each.word || name == each.alias;
  });
  if (command == kCommands.end()) {
    return json_page(404, name, {}, fmt::format("Unknown command: {}", name));
  }
  if (command->audience != Audience::kAnyone && !member.config().admin.allows(command->word)) {
    return json_page(403, command->name, {},
                     fmt::format("{} is not in 4lw.commands.whitelist", command->word));
  }
  const Report report = member.replica().report();
  if (report.mode == Mode::kNotServing && command->word != "ruok" && command->word != "envi") {
    return json_page(503, command->name, {}, kNotServing);
  }
  return json_page(200, command->name, command->answer(member, report));
}

}  // namespace qfs::admin
