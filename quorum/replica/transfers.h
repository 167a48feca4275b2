#pragma once

// Sends the newest snapshot to followers that the log no longer reaches, and receives one from the
// leader. It is streamed from file to file, and loaded in the background.

#include "quorum/replica/peers.h"
#include "quorum/replica/snapshots.h"

namespace qfs::replica {

class Transfers {
 public:
  using Installer = std::function<void(tree::Tree, consensus::Position)>;

  Transfers(Context& context, Peers& peers, Snapshots& snapshots, Installer install);

  void flush();
  void peer_down(MemberId peer);
  void handle(MemberId from, const SnapshotPiece& piece);
  void handle(MemberId from, const SnapshotReceipt& receipt);

  Index oldest_needed_entry() const;  // By any follower.

 private:
  struct Outgoing {
    MemberId peer = kNobody;
    uint64_t id = 0;
    Index snapshot = 0;
    std::unique_ptr<storage::SnapshotSource> source;
    uint64_t offset = 0;
    size_t unanswered = 0;
    bool is_reading = true;
    std::optional<Time> ended_at;
  };
  struct Incoming {
    MemberId peer = kNobody;
    uint64_t id = 0;
    std::unique_ptr<storage::SnapshotReceiver> receiver;  // The background lane's.
    tree::Tree tree;
  };

  void begin_sending(MemberId peer);
  void send_next_piece(const std::shared_ptr<Outgoing>& transfer);
  void end_sending(Outgoing& transfer, const storage::Failure& failure);
  bool is_sending(const std::shared_ptr<Outgoing>& transfer) const;
  void load(const std::shared_ptr<Incoming>& transfer);
  void end_receiving(const storage::Failure* failure);

  Context& context_;
  Peers& peers_;
  Snapshots& snapshots_;
  Installer install_;
  uint64_t next_id_;
  std::map<MemberId, std::shared_ptr<Outgoing>> outgoing_;
  std::shared_ptr<Incoming> incoming_;
};

}  // namespace qfs::replica
