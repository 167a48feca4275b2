#pragma once

// The messages between members, and the links that carry them.

#include <map>

#include "quorum/replica/context.h"

namespace qfs::replica {

// The first message on a link, sent again when the sender learns its ensemble.
struct Hello {
  uint64_t ensemble = 0;
};
BOOST_DESCRIBE_STRUCT(Hello, (), (ensemble))

struct ForConsensus {};  // A consensus::Message follows.
BOOST_DESCRIBE_STRUCT(ForConsensus, (), ())

struct Proposal {
  consensus::Epoch epoch = 0;
  uint64_t stream = 0;
  uint64_t sequence = 0;  // From 0 in each epoch.
  std::string_view records;
};
BOOST_DESCRIBE_STRUCT(Proposal, (), (epoch, stream, sequence, records))

struct SignsOfLife {
  std::vector<wire::SessionId> sessions;
};
BOOST_DESCRIBE_STRUCT(SignsOfLife, (), (sessions))

struct SnapshotPiece {
  uint64_t transfer = 0;
  uint64_t offset = 0;
  bool is_last = false;
  std::string_view bytes;
};
BOOST_DESCRIBE_STRUCT(SnapshotPiece, (), (transfer, offset, is_last, bytes))

struct SnapshotReceipt {
  enum class Status : uint8_t { kGoOn, kOver, kDamaged };
  uint64_t transfer = 0;
  Status status = Status::kGoOn;
};
BOOST_DESCRIBE_STRUCT(SnapshotReceipt, (), (transfer, status))

// A client's request that only the leader can carry out.
struct Errand {
  uint64_t token = 0;
  tree::Caller caller;
  wire::Op op = wire::Op::kError;
  std::string_view body;
};
BOOST_DESCRIBE_STRUCT(Errand, (), (token, caller, op, body))

struct ErrandResult {
  uint64_t token = 0;
  wire::Error error = wire::Error::kOk;
  Index index = 0;  // The client is answered once its own member has applied this.
  std::string body;
};
BOOST_DESCRIBE_STRUCT(ErrandResult, (), (token, error, index, body))

using PeerMessage = std::variant<Hello, ForConsensus, Proposal, SignsOfLife, SnapshotPiece,
                                 SnapshotReceipt, Errand, ErrandResult, wire::Checkpoint>;

class Peers {
 public:
  explicit Peers(Context& context) : context_(context) {}

  void open(MemberId peer);
  void close(MemberId peer) { links_.erase(peer); }
  bool is_trusted(MemberId peer) const;  // It has said hello, and is of this ensemble.
  void greeted(MemberId peer, Hello hello);
  void distrust(MemberId peer);
  // Call when the ensemble may have become known. Returns the peers that prove to be strangers.
  std::vector<MemberId> recheck_ensemble();

  void send(MemberId peer, const PeerMessage& message);
  void send(MemberId peer, const consensus::Message& message);
  void flush();

  // Tells the host whom to keep links to: the members, and those about to join.
  void update_addresses();
  void expect(std::vector<wire::ServerLine> joiners);

 private:
  struct Link {
    bool trusted = false;
    uint64_t ensemble = 0;
    wire::Buffer out;
  };
  struct Address {
    wire::ServerLine server;
    Time wanted_at;
  };

  bool is_stranger(MemberId peer, const Link& link) const;

  Context& context_;
  std::map<MemberId, Link> links_;
  uint64_t announced_ensemble_ = 0;
  std::vector<wire::ServerLine> joiners_;
  std::map<MemberId, Address> addresses_;
  std::vector<wire::ServerLine> told_;
};

}  // namespace qfs::replica
