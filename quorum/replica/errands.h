#pragma once

// reconfig and transferLeader: asked at any member, carried out by the leader.

#include "quorum/replica/frontend.h"

namespace qfs::replica {

class Errands {
 public:
  Errands(Context& context, Peers& peers, Clients& clients, Frontend& frontend, Contact& contact);

  // At the client's member.
  void start(Client& client, wire::RequestHeader request, std::string_view body);
  void handle(MemberId from, const ErrandResult& result);
  void peer_down(MemberId peer);

  // At the leader.
  void handle(MemberId from, const Errand& errand);

  void advance();

 private:
  struct Asked {
    ClientId client;
    wire::RequestHeader request;
    MemberId leader;
    Time at;
    std::optional<ErrandResult> result;
  };
  struct Change {
    MemberId asker;
    uint64_t token;
    std::vector<wire::ServerLine> servers;
    consensus::Epoch epoch;
    Time at;
    Index joint = 0;  // The entry that begins it, once there is one.
  };

  bool try_to_finish(const Asked& asked);
  void answer(MemberId asker, const ErrandResult& result);
  ErrandResult hand_over(const Errand& errand);
  wire::Error begin_change(MemberId asker, const Errand& errand);
  bool has_live_quorum(const std::vector<wire::ServerLine>& servers, bool caught_up) const;
  void advance_change();
  void end_change(wire::Error error);

  Context& context_;
  Peers& peers_;
  Clients& clients_;
  Frontend& frontend_;
  Contact& contact_;
  uint64_t next_token_;
  std::map<uint64_t, Asked> asked_;
  std::optional<Change> change_;
};

}  // namespace qfs::replica
