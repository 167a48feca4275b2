#include "tests/sim/plan.h"

namespace qfs::sim {
namespace {

// Small enough that a few hundred writes fill every buffer and cross every threshold.
void shrink(replica::Settings& settings, Random& random) {
  settings.heartbeat = 100ms;
  settings.election_timeout = settings.heartbeat * random.between(2, 5);
  settings.tick_time = 750ms;
  settings.min_session_timeout = 1500ms;
  settings.max_session_timeout = 6s;
  settings.handshake_timeout = 2s;
  settings.container_check_interval = 1s;
  settings.rules.extended_types = true;
  settings.snapshot_changes = random.one_of({5, 20, 60, 100000});
  settings.snapshot_chunk_bytes = random.one_of({512, 4096, 65536});
  settings.log_cache_bytes = random.one_of({0, 2048, 1 << 20});
  settings.replication_window_bytes = random.one_of({1024, 1024, 8192, 1 << 20});
  settings.slice_bytes = random.one_of({1, 200, 65536});
  settings.storage.segment_bytes = random.one_of({2048, 8192, 32768});
  settings.storage.retained_snapshots = random.one_of({1, 1, 3});
  if (!random.one_in(4)) return;
  settings.limits.queued_requests_per_client = random.between(1, 8);
  settings.limits.queued_write_bytes = random.between(100, 2000);
  settings.limits.unsent_bytes_per_client = random.between(200, 2000);
}

}  // namespace

Plan::Plan(Stage& stage) {
  Random& random = stage.random;
  shrink(settings, random);
  const MemberId members = random.one_of({1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, 5, 5, 5, 6, 7});
  settings.reconfig = random.one_in(5);
  settings.min_voters = 1;
  machines = settings.reconfig ? std::min(members + 2, kMostMembers) : members;
  const bool is_standalone = machines == 1 && random.one_in(2);
  for (MemberId id = 1; id <= members && !is_standalone; ++id) {
    settings.servers.push_back(server_line(id, id > 1 && members != 3 && random.one_in(8)));
  }
  separate_log = random.one_in(3);
  // Near the end of an epoch, which only a standalone server does not leave when it starts.
  if (random.one_in(is_standalone ? 2 : 20))
    imported_zxid = (wire::Zxid{1} << 33) - random.between(1, 30);
  link_latency = stage.spread(100us, 10ms);
  disk_latency = stage.spread(200us, 40ms);
  disk_stall_odds = random.one_of({0, 0, 30, 200});
  clients = random.between(2, 4);
  think_time = stage.between(50ms, 400ms);
  fault_interval = stage.between(200ms, 1200ms);
  storm = stage.between(3s, 7s);
}

wire::ServerLine server_line(MemberId id, bool observer) {
  return {id, fmt::format("m{}", id), 2888, 3888, observer, "0.0.0.0", 2181};
}

}  // namespace qfs::sim
