#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "protocol/wire/server_line.h"
#include "quorum/consensus/types.h"
#include "quorum/storage/store.h"
#include "quorum/tree/tree.h"

namespace qfs::replica {

using std::chrono::milliseconds;

// Past a limit on unsent bytes the connection is closed, as it is past the one on watches. Past the
// others, the client's requests are left unread until there is room.
struct Limits {
  size_t request_bytes = wire::kDefaultMaxPayload;  // A multi is one request.
  size_t queued_requests_per_client = 4096;
  size_t queued_bytes_per_client = size_t{4} << 20;
  size_t incoming_bytes = size_t{32}
                          << 20;  // Large requests that all clients are part way through.
  size_t queued_write_bytes = size_t{16} << 20;  // All of this member's clients together.
  size_t unsent_bytes_per_client = size_t{128} << 20;
  size_t unsent_bytes = size_t{256} << 20;
  size_t watch_bytes = size_t{1} << 30;  // A watch counts as its path and 100 bytes.
  size_t identities_per_client = 64;
  size_t identity_bytes = 4096;
};

struct Settings {
  consensus::MemberId id = 0;
  std::vector<wire::ServerLine> servers;  // Empty for a standalone server.
  bool reconfig = false;                  // reconfigEnabled
  size_t min_voters = 2;                  // That a reconfig may leave.
  // The operator's word that this member, though empty or damaged, may vote as if it were whole.
  bool vote_without_history = false;

  milliseconds heartbeat{50};  // Also how often the host calls tick().
  milliseconds election_timeout{500};
  milliseconds tick_time{3000};
  milliseconds min_session_timeout{6000};
  milliseconds max_session_timeout{60000};
  milliseconds handshake_timeout{10000};
  milliseconds container_check_interval{60000};
  size_t containers_per_check = 10000;

  tree::Rules rules;
  bool read_only_mode = false;
  bool audit = false;
  std::string super_digest;                   // user:hash
  std::string digest_algorithm = "SHA1";      // As OpenSSL names it.
  std::vector<std::string> required_schemes;  // A client must have an identity of one.

  // A snapshot is due after this many changes or bytes of log, but not before the log has grown by
  // at least half the tree's size, so that the cost of snapshots stays in proportion to the writes.
  size_t snapshot_changes = 1000000;
  size_t snapshot_log_bytes = size_t{64} << 20;
  size_t snapshot_chunk_bytes = size_t{256} << 10;
  // Writes are executed and answered in slices of this size, so that their clients and the disk get
  // on with the next ones meanwhile.
  size_t slice_bytes = size_t{64} << 10;
  size_t log_cache_bytes = size_t{8} << 20;
  size_t replication_window_bytes = size_t{8}
                                    << 20;  // Sent to one member and not yet durable there.
  storage::Options storage;                 // The replica sets may_repair.

  Limits limits;

  // How long trouble may last before clients are dropped for it.
  milliseconds grace() const { return 4 * election_timeout; }
};

}  // namespace qfs::replica
