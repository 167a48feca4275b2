#pragma once

// One member of an ensemble, without sockets, threads or a clock. The host tells it what has
// happened, from one thread at a time, and calls end_turn() once it has nothing more to tell.
// All that happened in a turn is sent, proposed and written together.

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "quorum/replica/host.h"
#include "quorum/replica/report.h"
#include "quorum/replica/settings.h"

namespace qfs::replica {

class Replica {
 public:
  // Recovers from the disks, which must outlive it. The host must have stopped its lanes before
  // it destroys the replica.
  static storage::Result<std::unique_ptr<Replica>> open(Settings settings, Host& host,
                                                        storage::Disk& data, storage::Disk& log);
  virtual ~Replica() = default;

  // `identities` are those that the connection itself gives: ip, and x509 or super under TLS.
  // Four-letter words are the host's business, and never get here.
  virtual void client_connected(ClientId client, std::vector<wire::Identity> identities) = 0;
  virtual void client_sent(ClientId client, std::string_view bytes) = 0;  // Cut anywhere.
  virtual void client_writable(ClientId client) = 0;
  virtual void client_disconnected(ClientId client) = 0;

  // There is at most one link to a peer: the old one goes down before a new one comes up. A peer
  // that set_peers() does not name may follow without a vote.
  virtual void peer_up(MemberId peer) = 0;
  virtual void peer_sent(MemberId peer, std::string_view payload) = 0;  // Of one whole frame.
  virtual void peer_down(MemberId peer) = 0;

  virtual void tick() = 0;  // Every Settings::heartbeat.
  virtual void end_turn() = 0;

  // Hands over the leadership, answers the requests under way and closes the clients. The host
  // carries on as usual until has_stopped(), which takes a few seconds at most.
  virtual void begin_stop() = 0;
  virtual bool has_stopped() const = 0;

  virtual const tree::Tree& tree() const = 0;
  virtual Report report() const = 0;
  virtual std::vector<ClientReport> clients() const = 0;  // By id.
  // Path by path, and for each path client by client.
  virtual void for_each_watch(const std::function<void(const WatchReport&)>& visit) const = 0;
  virtual void reset_traffic() = 0;
  virtual void reset_client_traffic() = 0;
};

}  // namespace qfs::replica
