#include "quorum/admin/facts.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>

#include "quorum/admin/process.h"

namespace qfs::admin {
namespace {

using replica::FollowerReport;
using replica::Mode;
using replica::Report;

int64_t whole(auto number) { return static_cast<int64_t>(number); }
int64_t in_ms(replica::Time time) { return time / std::chrono::milliseconds(1); }

Fact gauge(std::string_view name, auto value, std::string_view help = {}) {
  return {name, whole(value), help};
}
Fact counter(std::string_view name, uint64_t value, std::string_view help) {
  return {name, whole(value), help, Fact::Kind::kCounter};
}

void append(Facts& facts, const Facts& more) {
  facts.insert(facts.end(), more.begin(), more.end());
}

std::string peer_state(Mode mode) {
  switch (mode) {
    case Mode::kLeader: return "leading - broadcast";
    case Mode::kFollower: return "following - broadcast";
    case Mode::kObserver: return "observing - broadcast";
    default: return "looking";
  }
}

Facts leader_facts(const Report& report) {
  const auto synced = [&](bool is_member, bool votes) {
    return std::ranges::count_if(report.followers, [&](const FollowerReport& each) {
      return each.synced && each.member == is_member && (each.votes == votes || !is_member);
    });
  };
  const replica::Traffic& traffic = report.traffic;
  return {
      gauge("learners", report.followers.size(), "Servers that are linked to this leader."),
      gauge("synced_followers", synced(true, true), "Other voters that have caught up."),
      gauge("synced_non_voting_followers", synced(false, false),
            "Non-members that have caught up."),
      gauge("synced_observers", synced(true, false), "Observers that have caught up."),
      gauge("leader_uptime", in_ms(report.leading_for), "Milliseconds since it began to lead."),
      gauge("last_proposal_size", traffic.last_proposal_bytes, "Bytes of the last proposal."),
      gauge("min_proposal_size", traffic.min_proposal_bytes, "Bytes of the smallest proposal."),
      gauge("max_proposal_size", traffic.max_proposal_bytes, "Bytes of the largest proposal."),
  };
}

// Apache's abbreviations.
std::string_view short_name_of(wire::Op op) {
  using enum wire::Op;
  switch (op) {
    case kCreateSession: return "SESS";
    case kCloseSession: return "CLOS";
    case kPing: return "PING";
    case kCreate:
    case kCreate2:
    case kCreateContainer:
    case kCreateTtl: return "CREA";
    case kDelete: return "DELE";
    case kExists: return "EXIS";
    case kGetData: return "GETD";
    case kSetData: return "SETD";
    case kGetAcl: return "GETA";
    case kSetAcl: return "SETA";
    case kGetChildren:
    case kGetChildren2: return "GETC";
    case kSync: return "SYNC";
    case kMulti: return "MULT";
    case kMultiRead: return "MLTR";
    case kReconfig: return "RECO";
    case kSetWatches:
    case kSetWatches2: return "SETW";
    case kAddWatch: return "ADDW";
    case kCheckWatches: return "CHKW";
    case kRemoveWatches: return "REMW";
    case kGetEphemerals: return "GETE";
    case kGetAllChildrenNumber: return "GETACN";
    case kWhoAmI: return "HOMI";
    default: return "NA";
  }
}

double average_ms(replica::Time sum, uint64_t count) {
  return count == 0 ? 0 : std::round(10.0 * sum.count() / count) / 10000;
}

}  // namespace

std::string text_of(const Fact& fact) {
  if (const auto* fraction = std::get_if<double>(&fact.value)) {
    return fmt::format("{:.4f}", *fraction);
  }
  return std::visit([](const auto& value) { return fmt::to_string(value); }, fact.value);
}

LatencySummary summarize(const replica::Traffic& traffic) {
  const auto& [reads, writes] = std::tie(traffic.reads, traffic.writes);
  const replica::Time min = reads.count == 0    ? writes.min
                            : writes.count == 0 ? reads.min
                                                : std::min(reads.min, writes.min);
  // The maximum is rounded up, so that it is never below the average.
  return {in_ms(min), average_ms(reads.sum + writes.sum, reads.count + writes.count),
          std::chrono::ceil<std::chrono::milliseconds>(std::max(reads.max, writes.max)).count()};
}

int64_t node_count(Member& member) { return whole(member.replica().tree().totals().nodes) + 1; }

Facts monitored(Member& member, const Report& report) {
  const tree::Tree::Totals totals = member.replica().tree().totals();
  const LatencySummary latency = summarize(report.traffic);
  Facts facts{
      {"version", version()},
      {"server_state", std::string(replica::name_of(report.mode))},
      {"avg_latency", latency.average, "Mean milliseconds that a request took."},
      gauge("max_latency", latency.max, "Milliseconds that the slowest request took."),
      gauge("min_latency", latency.min, "Milliseconds that the quickest request took."),
      gauge("packets_received", report.traffic.received, "Frames from clients."),
      gauge("packets_sent", report.traffic.sent, "Frames to clients."),
      gauge("num_alive_connections", member.connection_count(), "Open client connections."),
      gauge("outstanding_requests", report.outstanding_requests, "Requests not yet answered."),
      gauge("znode_count", node_count(member), "Znodes, with the root counted twice."),
      gauge("watch_count", report.watches, "Watches of this member's clients."),
      gauge("ephemerals_count", totals.ephemerals, "Ephemeral znodes."),
      gauge("approximate_data_size", totals.data_bytes, "Bytes of names and data."),
      gauge("open_file_descriptor_count", open_files(), "Open files and sockets."),
      gauge("max_file_descriptor_count", max_open_files(), "The limit on open files."),
      gauge("uptime", in_ms(member.host_report().uptime), "Milliseconds since the start."),
      gauge("global_sessions", totals.sessions, "Sessions in the ensemble."),
      gauge("local_sessions", report.local_sessions, "Sessions in read-only mode."),
      counter("connection_rejected", member.host_report().connections_refused,
              "Connections refused at a limit."),
      counter("auth_failed_count", report.counters.auth_failures, "Failed logins."),
      counter("digest_mismatches_count", report.counters.digest_mismatches,
              "Times that the tree was found to differ from the leader's."),
  };
  if (member.config().replica.servers.empty()) return facts;
  facts.push_back({"peer_state", peer_state(report.mode)});
  facts.push_back(gauge("quorum_size", report.voters, "Voting members."));
  if (report.mode == Mode::kLeader) append(facts, leader_facts(report));
  return facts;
}

Facts own_metrics(Member& member, const Report& report) {
  const config::Config& config = member.config();
  const replica::Counters& counters = report.counters;
  const Mode mode = report.mode;
  const wire::Zxid zxid = member.replica().tree().zxid();
  return {
      gauge("quorumfs_serving", mode != Mode::kNotServing && mode != Mode::kReadOnly,
            "1 if it has a quorum and takes writes."),
      gauge("quorumfs_is_leader", mode == Mode::kLeader || mode == Mode::kStandalone,
            "1 if it leads, or stands alone."),
      gauge("quorumfs_epoch", report.epoch, "Grows with each election."),
      gauge("quorumfs_zxid_in_epoch", zxid & 0xffffffff,
            "The lower half of the last applied zxid."),
      gauge("quorumfs_peer_links", member.host_report().peer_links, "Links to other servers."),
      gauge("quorumfs_disk_full", report.disk_full, "1 while it waits for disk space."),
      gauge("quorumfs_disk_free_bytes",
            std::min(free_bytes(config.data_dir), free_bytes(config.log_dir)),
            "Room in dataDir or dataLogDir, whichever has less."),
      counter("quorumfs_leader_changes_total", counters.leader_changes, "New leaders seen."),
      counter("quorumfs_snapshots_taken_total", counters.snapshots_taken, "Snapshots written."),
      counter("quorumfs_snapshots_received_total", counters.snapshots_received,
              "Snapshots taken over from a leader."),
      counter("quorumfs_sessions_expired_total", counters.sessions_expired, "Sessions timed out."),
      counter("quorumfs_clients_over_limit_total", counters.clients_over_limit,
              "Connections closed for passing a limit."),
      gauge("process_resident_memory_bytes", resident_bytes(), "Resident memory."),
      {"process_cpu_seconds_total", cpu_seconds(), "Processor time.", Fact::Kind::kCounter},
  };
}

Facts configuration(Member& member) {
  const config::Config& config = member.config();
  const replica::Settings& settings = config.replica;
  const auto port = [](uint16_t number) { return number == 0 ? -1 : number; };
  Facts facts{
      gauge("clientPort", port(member.host_report().client_port)),
      gauge("secureClientPort", port(config.clients.secure.port)),
      {"dataDir", config.data_dir.string()},
      gauge("dataDirSize", directory_bytes(config.data_dir)),
      {"dataLogDir", config.log_dir.string()},
      gauge("dataLogSize", directory_bytes(config.log_dir)),
      gauge("tickTime", settings.tick_time.count()),
      gauge("maxClientCnxns", config.clients.max_per_address),
      gauge("minSessionTimeout", settings.min_session_timeout.count()),
      gauge("maxSessionTimeout", settings.max_session_timeout.count()),
      gauge("clientPortListenBacklog", config.clients.backlog),
      gauge("serverId", settings.id),
  };
  if (config.own_line() == nullptr) return facts;
  wire::ServerLine own = *config.own_line();
  const std::string_view members = member.replica().tree().data(tree::kConfigPath).value_or("");
  for (const wire::ServerLine& line : wire::parse_server_lines(members)) {
    if (line.id == own.id) own = line;
  }
  append(facts, {gauge("initLimit", config.init_limit), gauge("syncLimit", config.sync_limit),
                 gauge("electionAlg", 3), gauge("electionPort", own.election_port),
                 gauge("quorumPort", own.quorum_port), gauge("peerType", own.observer)});
  return facts;
}

Facts directory_sizes(Member& member) {
  return {gauge("datadir_size", directory_bytes(member.config().data_dir)),
          gauge("logdir_size", directory_bytes(member.config().log_dir))};
}

Facts environment() {
  utsname system{};
  uname(&system);
  std::error_code ignored;
  const char* home = std::getenv("HOME");
  const auto megabytes = [](size_t bytes) { return fmt::format("{}MB", bytes >> 20); };
  return {{"zookeeper.version", version()},
          {"quorumfs.version", QUORUMFS_VERSION},
          {"host.name", system.nodename},
          {"os.name", system.sysname},
          {"os.arch", system.machine},
          {"os.version", system.release},
          {"user.name", user_name()},
          {"user.home", home != nullptr ? home : "<NA>"},
          {"user.dir", std::filesystem::current_path(ignored).string()},
          {"os.memory.free", megabytes(machine_memory_bytes() - resident_bytes())},
          {"os.memory.max", megabytes(machine_memory_bytes())},
          {"os.memory.total", megabytes(resident_bytes())}};
}

std::vector<ConnectionFacts> connection_facts(Member& member) {
  const std::vector<replica::ClientReport> clients = member.replica().clients();
  const int64_t clock_offset_ms = member.wall_time_ms() - in_ms(member.now());
  std::vector<ConnectionFacts> all;
  for (Connection& connection : member.connections()) {
    const auto client =
        std::ranges::lower_bound(clients, connection.id, {}, &replica::ClientReport::id);
    ConnectionFacts& facts = all.emplace_back(ConnectionFacts{std::move(connection)});
    if (client == clients.end() || client->id != facts.connection.id) continue;
    const replica::ClientTraffic& traffic = client->traffic;
    facts.client = *client;
    facts.last_operation = short_name_of(traffic.last_op);
    if (traffic.last_reply_at != replica::Time()) {
      facts.last_reply_at_ms = in_ms(traffic.last_reply_at) + clock_offset_ms;
    }
    facts.last_latency_ms = in_ms(traffic.last_latency);
    facts.latency = {in_ms(traffic.min_latency), average_ms(traffic.total_latency, traffic.sent),
                     in_ms(traffic.max_latency)};
  }
  return all;
}

void for_each_watcher(Member& member, const VisitWatcher& visit) {
  std::optional<std::string> path;
  wire::SessionId session = 0;
  member.replica().for_each_watch([&](const replica::WatchReport& watch) {
    const bool is_new_path = path != watch.path;
    if (watch.kind == replica::WatchKind::kChild) return;
    if (!is_new_path && watch.session == session) return;
    path = watch.path;
    session = watch.session;
    visit(*path, session, is_new_path);
  });
}

PathsBySession watched_paths(Member& member) {
  PathsBySession watches;
  for_each_watcher(member, [&](const std::string& path, wire::SessionId session, bool) {
    watches[session].push_back(path);
  });
  return watches;
}

PathsBySession ephemerals_by_session(Member& member) {
  const tree::Tree& tree = member.replica().tree();
  PathsBySession owned;
  for (const tree::Session& session : tree.sessions()) {
    if (auto paths = tree.ephemerals(session.id); !paths.empty()) {
      owned[session.id] = std::move(paths);
    }
  }
  return owned;
}

}  // namespace qfs::admin
