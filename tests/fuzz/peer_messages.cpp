// The input is one message from a peer. It is decoded, and what it carries is executed. It does not
// reach consensus itself, which rightly aborts if a member breaks the protocol's rules.

#include "protocol/wire/check.h"
#include "quorum/replica/peers.h"
#include "quorum/replica/reconfig.h"
#include "tests/fuzz/entries.h"

namespace qfs::fuzz {
namespace {

using replica::PeerMessage;

std::string encoded(const PeerMessage& message, const consensus::Message* inner = nullptr) {
  wire::Buffer bytes;
  wire::Writer out(bytes);
  out.write(message);
  if (inner != nullptr) encode(*inner, out);
  return std::string(bytes.view());
}

std::vector<std::string> messages() {
  const std::string records = example_records();
  wire::Buffer reconfig;
  wire::Writer(reconfig).write(wire::ReconfigRequest{"server.4=[::1]:1:2:observer;h:3", "2"});
  std::vector<std::string> examples{
      encoded(replica::Hello{}),
      encoded(replica::Proposal{1, 2, 3, records}),
      encoded(replica::SignsOfLife{{1, 2}}),
      encoded(replica::SnapshotPiece{1, 0, true, "bytes"}),
      encoded(replica::SnapshotReceipt{}),
      encoded(replica::Errand{1, {}, wire::Op::kReconfig, reconfig.view()}),
      encoded(replica::ErrandResult{}),
      encoded(wire::Checkpoint{}),
  };
  const consensus::Membership members{1, true, {{1, true, "server.1=h:1:2"}}, {{2, false, "x"}}};
  const consensus::Entry opening{
      {1, 1}, consensus::EntryKind::kOpening, std::make_shared<const std::string>(encode(members))};
  for (const consensus::Message& message : std::vector<consensus::Message>{
           {1, consensus::VoteRequest{}},
           {1, consensus::VoteReply{}},
           {1, consensus::Append{.entries = {opening, entry_with(records)}}},
           {1, consensus::AppendReply{}},
           {1, consensus::Barrier{}}}) {
    examples.push_back(encoded(replica::ForConsensus(), &message));
  }
  return examples;
}

void feed_consensus(wire::Reader& in) {
  const auto message = consensus::decode_message(in);
  if (!message) return;
  const std::string bytes = encoded(replica::ForConsensus(), &*message);
  wire::Reader again(bytes);
  again.take<PeerMessage>();
  const auto same = consensus::decode_message(again);
  QFS_CHECK(same && encoded(replica::ForConsensus(), &*same) == bytes);
  if (const auto* append = std::get_if<consensus::Append>(&message->body)) {
    execute({}, append->entries);
  }
}

void feed_peer_message(std::string_view input) {
  wire::Reader in(input);
  const auto message = in.take<PeerMessage>();
  if (!in.ok()) return;
  if (std::holds_alternative<replica::ForConsensus>(message)) {
    feed_consensus(in);
  } else if (const auto* proposal = std::get_if<replica::Proposal>(&message)) {
    execute({}, {entry_with(proposal->records)});
  } else if (const auto* errand = std::get_if<replica::Errand>(&message)) {
    const auto servers = replica::plan_reconfig(
        errand->body, "server.1=a:1:2:participant\nserver.2=b:1:2:participant\nversion=1", 1);
    if (!servers) return;
    for (const wire::ServerLine& server : *servers) {
      QFS_CHECK(wire::parse_server_line(format_server_line(server)) == server);
    }
  }
}

}  // namespace

const Target kPeerMessages{"peer-messages", messages, feed_peer_message};

}  // namespace qfs::fuzz
