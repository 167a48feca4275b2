#include "quorum/replica/peers.h"

#include <spdlog/spdlog.h>

namespace qfs::replica {
namespace {

// A member that has been removed keeps its links long enough to learn so, and to tell its client.
constexpr std::chrono::seconds kFarewell{5};

}  // namespace

void Peers::open(MemberId peer) {
  wire::Writer(links_[peer].out).frame(PeerMessage(Hello{context_.node.promises().ensemble}));
}

bool Peers::is_trusted(MemberId peer) const {
  const auto link = links_.find(peer);
  return link != links_.end() && link->second.trusted;
}

bool Peers::is_stranger(MemberId peer, const Link& link) const {
  const uint64_t own = context_.node.promises().ensemble;
  if (own == 0 || link.ensemble == 0 || own == link.ensemble) return false;
  spdlog::error("refusing member {}: its data belongs to another ensemble ({:x}; ours is {:x})",
                peer, link.ensemble, own);
  return true;
}

void Peers::greeted(MemberId peer, Hello hello) {
  const auto link = links_.find(peer);
  if (link == links_.end()) return;
  link->second.ensemble = hello.ensemble;
  link->second.trusted = !is_stranger(peer, link->second);
}

void Peers::distrust(MemberId peer) {
  if (is_trusted(peer)) links_.at(peer).trusted = false;
}

std::vector<MemberId> Peers::recheck_ensemble() {
  const uint64_t own = context_.node.promises().ensemble;
  if (std::exchange(announced_ensemble_, own) == own) return {};
  std::vector<MemberId> strangers;
  for (auto& [peer, link] : links_) {
    wire::Writer(link.out).frame(PeerMessage(Hello{own}));
    if (link.trusted && is_stranger(peer, link)) {
      link.trusted = false;
      strangers.push_back(peer);
    }
  }
  return strangers;
}

void Peers::send(MemberId peer, const PeerMessage& message) {
  if (is_trusted(peer)) wire::Writer(links_.at(peer).out).frame(message);
}

void Peers::send(MemberId peer, const consensus::Message& message) {
  if (!is_trusted(peer)) return;
  wire::Writer out(links_.at(peer).out);
  const size_t frame = out.begin_frame();
  out.write(PeerMessage(ForConsensus()));
  encode(message, out);
  out.end_frame(frame);
}

void Peers::flush() {
  for (auto& [peer, link] : links_) {
    if (link.out.empty()) continue;
    context_.host.send_to_peer(peer, link.out.view());
    link.out.clear();
  }
}

void Peers::expect(std::vector<wire::ServerLine> joiners) {
  joiners_ = std::move(joiners);
  update_addresses();
}

void Peers::update_addresses() {
  const auto want = [&](const wire::ServerLine& server) {
    addresses_[server.id] = {server, context_.now};
  };
  const consensus::Membership& membership = context_.node.membership();
  // A newcomer replays old memberships, which may name nobody who is still there.
  if (find_member(membership, context_.settings.id) == nullptr) {
    std::ranges::for_each(context_.settings.servers, want);
  }
  std::ranges::for_each(joiners_, want);
  for (const auto* members : {&membership.outgoing, &membership.members}) {
    for (const consensus::Member& member : *members) {
      if (const auto server = wire::parse_server_line(member.address)) want(*server);
    }
  }
  std::erase_if(addresses_, [&](const auto& address) {
    return address.first != context_.settings.id &&
           context_.now - address.second.wanted_at > kFarewell;
  });

  std::vector<wire::ServerLine> servers;
  servers.reserve(addresses_.size());
  for (const auto& [id, address] : addresses_) servers.push_back(address.server);
  if (servers == told_) return;
  told_ = std::move(servers);
  context_.host.set_peers(told_);
}

}  // namespace qfs::replica
