#pragma once

#include <vector>

#include "quorum/tree/nodes.h"

namespace qfs::tree {

// Changes nodes, and between begin() and commit() remembers how to change them back.
class Journal {
 public:
  explicit Journal(Nodes& nodes) : nodes_(nodes) {}

  const Nodes& nodes() const { return nodes_; }

  void begin() { recording_ = true; }
  void commit();
  void roll_back();

  // These two also update the parent's history.
  NodeId create(NodeId parent, const Node& node);
  void remove(NodeId id, wire::Zxid zxid);
  void set_data(NodeId id, wire::Data data, const Revision& revision);

 private:
  enum class Step : uint8_t { kInserted, kErased, kData, kHistory };
  struct Undo {
    Step step;
    NodeId id;
    NodeId parent;
    Node before;    // Its name and data are stale views, of use only for their sizes.
    size_t offset;  // Of their copies in bytes_.
  };

  void remember(Step step, NodeId id);

  Nodes& nodes_;
  bool recording_ = false;
  std::vector<Undo> undo_;
  wire::Buffer bytes_;
};

}  // namespace qfs::tree
