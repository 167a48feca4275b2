#pragma once

// Keeps one link to each other member. Both sides dial whenever there is none.

#include <list>
#include <map>
#include <optional>

#include "quorum/config/config.h"
#include "quorum/replica/replica.h"
#include "quorum/server/certificates.h"
#include "quorum/server/peer_link.h"

namespace qfs::server {

class Peers final : private PeerLink::Owner {
 public:
  // `fail` is called if the quorum port cannot be had.
  Peers(Loop& loop, const config::Config& config, const Certificates* certificates,
        std::function<void(std::string_view)> fail);

  // Listens at once, unless its own host is a name. Nothing else happens before start().
  void listen();
  void start(replica::Replica& replica) { replica_ = &replica; }

  void set_members(const std::vector<wire::ServerLine>& members);
  void send(MemberId peer, std::string_view frames);
  void tick();

  size_t links() const;

 private:
  struct Peer {
    std::optional<wire::ServerLine> line;  // None if it is no member.
    std::vector<Address> addresses;        // As last resolved.
    PeerLink* link = nullptr;              // Up.
    PeerLink* dialling = nullptr;
    bool is_resolving = false;
    size_t failures = 0;
    Clock::time_point next_attempt;
    std::string last_problem;
  };

  void open_port(const Addresses& addresses);
  void dial_missing();
  void refresh_addresses();
  void look_up(MemberId id);
  void dial_peer(MemberId id, Peer& peer);
  void note_failure(MemberId id, const std::string& why);
  void accept(Descriptor socket, const Address& from);
  PeerLink& add_link(Descriptor socket, const Address& remote, MemberId dialled);
  void drop(PeerLink& link);
  Hello hello_to(MemberId id, std::string refusal = {});

  std::string objection_to(const PeerLink& link) const;
  bool is_superseded(const Hello& hello) const;
  void answer(PeerLink& link);
  void take_up(PeerLink& link);

  void on_hello(PeerLink& link) override;
  void on_frame(PeerLink& link, std::string_view payload) override;
  void on_lost(PeerLink& link, const std::string& why) override;

  Loop& loop_;
  const config::Peers& config_;
  const Certificates* certificates_;
  std::function<void(std::string_view)> fail_;
  replica::Replica* replica_ = nullptr;
  size_t max_payload_;
  uint64_t process_;
  uint64_t last_serial_ = 0;

  wire::ServerLine own_;
  std::vector<Address> own_addresses_;
  std::optional<Listener> listener_;
  bool wants_port_ = true;
  bool is_resolving_own_ = false;
  Clock::time_point next_listen_attempt_;

  Clock::time_point next_refresh_;
  std::map<MemberId, Peer> peers_;
  std::list<PeerLink> links_;
};

}  // namespace qfs::server
