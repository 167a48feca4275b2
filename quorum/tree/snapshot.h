#pragma once

// A State as a stream of records, which docs/disk-format.md describes.

#include <deque>
#include <string>
#include <vector>

#include "quorum/tree/state.h"

namespace qfs::tree {

// Encodes the state as it is at construction, in slices, while it goes on changing: a node that is
// about to change and has not been written yet is written first.
class SnapshotEncoder final : Nodes::Observer {
 public:
  explicit SnapshotEncoder(State& state);
  SnapshotEncoder(const SnapshotEncoder&) = delete;
  SnapshotEncoder& operator=(const SnapshotEncoder&) = delete;
  ~SnapshotEncoder() { nodes_.observe(nullptr); }

  std::string next_chunk(size_t max_bytes);  // Empty at the end.
  size_t nodes_written() const { return nodes_written_; }

 private:
  void before_change(NodeId id) override;
  void after_insert(NodeId id) override;
  bool is_due(NodeId id) const { return id != 0 && id < settled_.size() && !settled_[id]; }
  void write_node(NodeId id);
  template <class... Fields>
  void write_record(const Fields&... fields);

  Nodes& nodes_;
  const uint64_t digest_;
  const size_t node_count_;
  std::vector<bool> settled_;  // By id: written, or newer than the snapshot.
  std::vector<uint32_t> acl_numbers_;
  std::vector<NodeId> lineage_;
  NodeId cursor_ = kRoot;
  size_t nodes_written_ = 0;
  uint32_t acls_written_ = 0;
  uint32_t parents_written_ = 0;
  wire::Zxid last_czxid_ = 0;
  int64_t last_ctime_ = 0;
  wire::Buffer pending_;
  std::deque<size_t> pending_sizes_;  // Of its records, since none may straddle two chunks.
};

class SnapshotDecoder {
 public:
  explicit SnapshotDecoder(State& empty);

  // Takes the chunks in order, then an empty one. False if they are no whole snapshot.
  bool add_chunk(std::string_view chunk);

 private:
  class Input;
  struct Decoded {
    Node node;
    uint64_t parent = 0;  // Its number.
    bool has_children = false;
  };

  bool read_record(Input& in);
  bool read_session(Input& in);
  bool read_acl(Input& in);
  bool read_node(Input& in, uint8_t flags);
  bool read_end(Input& in);
  bool insert_decoded();

  State& state_;
  enum class Stage : uint8_t { kHeader, kBody, kEnded, kFailed } stage_ = Stage::kHeader;
  std::vector<AclId> acls_{0};
  std::vector<NodeId> parents_{0};
  std::vector<Decoded> decoded_;  // Inserted in batches, so that their cache misses overlap.
  wire::Zxid last_czxid_ = 0;
  int64_t last_ctime_ = 0;
};

}  // namespace qfs::tree
