#pragma once

// The client ports: who may connect, who they are, and whether the replica or a four-letter word
// is to answer them.

#include <optional>

#include "quorum/admin/member.h"
#include "quorum/config/config.h"
#include "quorum/replica/replica.h"
#include "quorum/server/client_sockets.h"

namespace qfs::server {

class Clients final : private ClientEvents {
 public:
  Clients(Loop& loop, const config::Config& config, const Certificates* certificates,
          admin::Member& member);

  // Connections are accepted once the loop runs, and by then `member` must have its replica.
  Result<> listen();
  // After a reconfig. The old port stays if the new one is not to be had.
  void move_to(const wire::ServerLine& own);
  void stop_listening();

  size_t send(ClientId client, std::string_view bytes) { return home(client).send(client, bytes); }
  void pause(ClientId client, bool paused) { home(client).pause(client, paused); }
  void close(ClientId client);
  replica::SaslStep step_sasl(ClientId client, std::string_view token);

  void tick();
  void end_turn();

  size_t count() const { return clients_.size(); }
  size_t count_open() const { return clients_.size() - closing_; }
  uint64_t refused() const { return refused_; }
  uint16_t plain_port() const { return plain_at_.port; }
  std::vector<admin::Connection> list() const;  // By id.

 private:
  // An id says in its lowest digits where the socket is.
  static constexpr size_t kMaxHomes = 128;

  enum class Stage : uint8_t { kOpening, kWithReplica, kClosing };
  struct Client {
    Address address;
    int64_t connected_at_ms = 0;
    Stage stage = Stage::kOpening;
    bool on_secure_port = false;
    std::unique_ptr<security::SaslExchange> login;
  };

  Result<> listen_plain(const config::Endpoint& endpoint);
  void accept(Descriptor socket, const Address& from, Transport transport);
  std::string_view limit_reached(const std::string& host) const;
  Result<replica::SaslStep> advance_login(Client& client, std::string_view token);
  size_t choose_home(Transport transport) const;
  ClientSockets& home(ClientId client) { return *sockets_[client % kMaxHomes]; }
  void close_after(ClientId client, std::string_view last_bytes);
  bool is_with_replica(ClientId client) const;

  void on_word(ClientId client, std::string_view word) override;
  void on_opened(ClientId client, std::string_view certificate_subject) override;
  void on_sent(ClientId client, std::string_view bytes) override;
  void on_writable(ClientId client) override;
  void on_ended(ClientId client, std::string_view why) override;

  Loop& loop_;
  const config::Clients& config_;
  admin::Member& member_;
  std::shared_ptr<const security::SaslServerOptions> sasl_;
  size_t capacity_;
  config::Endpoint plain_at_;
  std::optional<Listener> plain_;
  std::optional<Listener> secure_;
  boost::unordered_flat_map<ClientId, Client> clients_;
  boost::unordered_flat_map<std::string, size_t> counts_by_host_;
  uint64_t accepted_ = 0;
  size_t on_core_ = 0;
  size_t closing_ = 0;
  uint64_t refused_ = 0;
  std::vector<std::unique_ptr<ClientSockets>> sockets_;  // The core's own, then the threads.
};

}  // namespace qfs::server
