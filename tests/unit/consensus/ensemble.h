#pragma once

// Consensus nodes on an instant network, for tests that read as scripts.

#include "quorum/consensus/node.h"

namespace qfs::consensus {

inline std::vector<Member> voters(std::initializer_list<MemberId> ids) {
  std::vector<Member> members;
  for (const MemberId id : ids) members.push_back({id});
  return members;
}

class Ensemble {
 public:
  explicit Ensemble(std::vector<Member> members)
      : membership_{.ensemble = 7, .dynamic = true, .members = std::move(members)} {}

  Node& operator[](MemberId id) { return nodes_.at(id); }

  void start(std::initializer_list<MemberId> ids) {
    for (const MemberId id : ids) {
      nodes_.emplace(id,
                     Node({.id = id, .membership = membership_, .seed = static_cast<uint64_t>(id)},
                          recover(disks_[id])));
      for (auto& [other, node] : nodes_) {
        if (other == id) continue;
        node.peer_up(id);
        nodes_.at(id).peer_up(other);
      }
    }
    settle();
  }
  void kill(MemberId id) {
    nodes_.erase(id);
    for (auto& [other, node] : nodes_) node.peer_down(id);
    settle();
  }
  void wipe(MemberId id) { disks_.erase(id); }

  void tick(int count) {
    for (int i = 0; i < count; ++i) {
      for (auto& [id, node] : nodes_) {
        if (!paused.contains(id)) node.tick();
      }
      settle();
    }
  }
  void propose(MemberId leader, const std::string& payload) {
    nodes_.at(leader).propose(payload);
    settle();
  }
  void settle() {
    for (bool busy = true; std::exchange(busy, false);) {
      for (auto& [id, node] : nodes_) {
        if (!paused.contains(id)) busy |= step(id, node);
      }
    }
  }

  // The established leader of the highest epoch.
  MemberId leader() const {
    std::pair<Epoch, MemberId> best{0, kNobody};
    for (const auto& [id, node] : nodes_) {
      if (node.is_established()) best = std::max(best, {node.epoch(), id});
    }
    return best.second;
  }
  // The data that a member has committed, joined.
  std::string committed(MemberId id) {
    std::string text;
    for (const Entry& entry : disks_[id].entries) {
      if (entry.kind == EntryKind::kData && entry.position.index <= nodes_.at(id).committed()) {
        text += *entry.payload;
      }
    }
    return text;
  }

  std::set<MemberId> paused;                     // They neither run nor hear.
  std::set<MemberId> stuck_disks;                // Their writes do not begin.
  std::set<std::pair<MemberId, MemberId>> lost;  // Messages from the first to the second.

 private:
  struct Disk {
    Promises promises;
    std::vector<Entry> entries;
  };

  static Recovered recover(const Disk& disk) {
    Recovered recovered{.promises = disk.promises};
    for (const Entry& entry : disk.entries) {
      if (entry.position.epoch != recovered.last.epoch)
        recovered.epoch_starts.push_back(entry.position);
      if (entry.kind != EntryKind::kData) recovered.memberships.push_back(entry);
      recovered.last = entry.position;
    }
    return recovered;
  }

  bool step(MemberId id, Node& node) {
    node.flush(node.committed());
    Disk& disk = disks_[id];
    const auto messages = std::exchange(node.output().messages, {});
    const auto reads = std::exchange(node.output().reads, {});
    for (const auto& [to, message] : messages) {
      if (nodes_.contains(to) && !paused.contains(to) && !lost.contains({id, to})) {
        nodes_.at(to).receive(id, message);
      }
    }
    for (const auto& read : reads) node.entries_read(read.peer, {disk.entries.at(read.from - 1)});
    const auto write = stuck_disks.contains(id) ? std::nullopt : node.take_write();
    if (write) {
      disk.promises = write->promises.value_or(disk.promises);
      for (const Entry& entry : write->entries) {
        disk.entries.resize(entry.position.index - 1);
        disk.entries.push_back(entry);
      }
      node.write_done();
    }
    return write || !messages.empty() || !reads.empty();
  }

  Membership membership_;
  std::map<MemberId, Node> nodes_;
  std::map<MemberId, Disk> disks_;
};

}  // namespace qfs::consensus
