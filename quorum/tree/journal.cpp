#include "quorum/tree/journal.h"

namespace qfs::tree {
namespace {

constexpr size_t kKeptBytes = size_t{1} << 20;

}  // namespace

void Journal::remember(Step step, NodeId id) {
  if (!recording_) return;
  const Undo& undo = undo_.emplace_back(step, id, nodes_.parent(id), nodes_.get(id), bytes_.size());
  if (step != Step::kErased && step != Step::kData) return;
  bytes_.append(undo.before.name);
  if (undo.before.data) bytes_.append(*undo.before.data);
}

void Journal::commit() {
  recording_ = false;
  undo_.clear();
  bytes_.clear();
  if (undo_.capacity() * sizeof(Undo) > kKeptBytes) undo_.shrink_to_fit();
  if (bytes_.capacity() > kKeptBytes) bytes_ = {};
}

void Journal::roll_back() {
  for (; !undo_.empty(); undo_.pop_back()) {
    auto& [step, id, parent, before, offset] = undo_.back();
    wire::Reader saved(bytes_.view().substr(offset));
    before.name = saved.take_bytes(before.name.size());
    if (before.data) before.data = saved.take_bytes(before.data->size());
    switch (step) {
      case Step::kInserted: nodes_.erase(id); break;
      case Step::kErased: QFS_CHECK(nodes_.insert(parent, before) == id); break;
      case Step::kData: nodes_.set_data(id, before.data, before.revision); break;
      case Step::kHistory: nodes_.set_history(id, before.history); break;
    }
  }
  commit();
}

NodeId Journal::create(NodeId parent, const Node& node) {
  const NodeId id = nodes_.insert(parent, node);
  remember(Step::kInserted, id);
  remember(Step::kHistory, parent);
  nodes_.set_history(parent, {node.czxid, nodes_.history(parent).created + 1});
  return id;
}

void Journal::remove(NodeId id, wire::Zxid zxid) {
  const NodeId parent = nodes_.parent(id);
  remember(Step::kHistory, parent);
  nodes_.set_history(parent, {zxid, nodes_.history(parent).created});
  remember(Step::kErased, id);
  nodes_.erase(id);
}

void Journal::set_data(NodeId id, wire::Data data, const Revision& revision) {
  remember(Step::kData, id);
  nodes_.set_data(id, data, revision);
}

}  // namespace qfs::tree
