#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/unordered/unordered_map.hpp>
#include <set>
#include <string>
#include <vector>

#include "quorum/tree/child_lists.h"
#include "quorum/tree/node.h"
#include "quorum/tree/record_heap.h"

namespace qfs::tree {

// How znodes are kept, with all that follows from them: the digest, each subtree's usage, each
// session's ephemerals and what lapses when. It knows none of ZooKeeper's rules. Any change
// invalidates the views that it has given out, so they must not be passed back into one.
class Nodes {
 public:
  class Observer {
   public:
    virtual void before_change(NodeId id) = 0;
    virtual void after_insert(NodeId id) = 0;

   protected:
    ~Observer() = default;
  };

  AclTable& acls() { return acls_; }
  const AclTable& acls() const { return acls_; }

  // Finding.

  NodeId find(std::string_view path) const;
  NodeId find_parent(std::string_view path) const;  // Of a path that holds a slash.
  NodeId child(NodeId parent, std::string_view name) const;
  NodeId parent(NodeId id) const { return records_[id]->parent; }
  NodeId first_child(NodeId id) const { return extra_of(id).first_child; }
  NodeId next_sibling(NodeId id) const;
  NodeId next_in_walk(NodeId id) const;  // From the root: every node, depth first.
  std::vector<NodeId> ephemerals(wire::SessionId owner) const;
  void sort_as_on_every_member(std::vector<NodeId>& ids) const;  // Not the root.
  std::vector<NodeId> lapsed(int64_t time_ms, size_t limit) const;
  NodeId end() const { return records_.end(); }
  bool exists(NodeId id) const { return records_[id] != nullptr; }

  // Reading.

  Node get(NodeId id) const;
  std::string_view name(NodeId id) const { return records_[id]->name(); }
  wire::Data data(NodeId id) const { return records_[id]->data(); }
  const StoredAcl& acl(NodeId id) const { return acls_[records_[id]->acl]; }
  int32_t version(NodeId id) const { return records_[id]->version; }
  Lifetime lifetime(NodeId id) const { return extra_of(id).lifetime; }
  ChildHistory history(NodeId id) const;
  wire::Stat stat(NodeId id) const;
  Usage usage(NodeId id) const;
  bool has_lapsed(NodeId id, int64_t time_ms) const;
  std::string path(NodeId id) const;
  std::vector<std::string> paths(const std::vector<NodeId>& ids) const;
  void encode_children(NodeId id, wire::Buffer& out) const;

  size_t size() const { return records_.size(); }
  size_t ephemeral_count() const { return ephemeral_count_; }
  size_t ephemeral_bytes(wire::SessionId owner) const;  // As the limit counts them.
  size_t name_bytes() const { return name_bytes_; }
  uint64_t digest() const { return digest_; }

  // Changing.

  // The name must be free. The first node is the root, and has no parent.
  NodeId insert(NodeId parent, const Node& node);
  void erase(NodeId id);  // It must be childless.
  void set_data(NodeId id, wire::Data data, const Revision& revision);
  void set_acl(NodeId id, AclId acl, int32_t aversion);
  void set_history(NodeId id, const ChildHistory& history);

  // Between these two, on an empty tree, insert() takes no longer for a deep node.
  void begin_loading() { loading_ = true; }
  void end_loading();

  // Hints that a node will soon be wanted.
  void prefetch(NodeId id) const {
    constexpr size_t kCacheLine = 64;
    if (id >= end() || !exists(id)) return;
    const auto* bytes = reinterpret_cast<const char*>(records_[id]);
    for (size_t line = 0; line < 3; ++line) prefetch_line(bytes + line * kCacheLine);
  }
  void prefetch_child(NodeId parent, std::string_view name) const;
  std::function<void()> take_warming_job() { return heap_.take_warming_job(); }

  void observe(Observer* observer) { observer_ = observer; }
  // Room for the observer's use, in a node that has children.
  uint32_t& label(NodeId id) { return extras_[records_[id]->extra].label; }

 private:
  // What every node needs. Its name and its data follow it in memory.
  struct Record {
    wire::Zxid czxid;
    wire::Zxid mzxid;
    int64_t ctime;
    int64_t mtime;
    int32_t version;
    NodeId parent;
    NodeId previous;  // Siblings form a ring.
    NodeId next;
    AclId acl;
    uint32_t extra;
    uint32_t name_size;
    int32_t data_size;  // -1 for null.

    char* tail() { return reinterpret_cast<char*>(this + 1); }
    const char* tail() const { return reinterpret_cast<const char*>(this + 1); }
    size_t data_bytes() const { return data_size < 0 ? 0 : data_size; }
    size_t size() const { return sizeof(Record) + name_size + data_bytes(); }
    std::string_view name() const { return {tail(), name_size}; }
    wire::Data data() const {
      return data_size < 0 ? wire::Data() : std::string_view(tail() + name_size, data_size);
    }
    void fill(wire::Data data, const Revision& revision);
  };
  static_assert(sizeof(Record) == 64);

  // What only parents and special nodes need. Its hook is for the list of a session's ephemerals.
  struct Extra : boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::normal_link>> {
    Extra* up = nullptr;
    uint64_t path_hash = 0;
    ChildHistory history;
    Lifetime lifetime;
    Usage below;
    NodeId node = 0;
    NodeId first_child = 0;
    uint32_t children = 0;
    int32_t aversion = 0;
    uint32_t label = 0;
    uint32_t path_size = 0;       // 0 for the root.
    mutable bool listed = false;  // May be in child_lists_.
  };

  struct Owned {
    boost::intrusive::list<Extra> ephemerals;
    size_t bytes = 0;
  };

  // Requests in a row tend to name siblings, so the last parent that was found is kept.
  struct Folder {
    std::string path;  // Empty for the root.
    NodeId id = kRoot;
  };

  NodeId find_folder(std::string_view path) const;
  const Extra& extra_of(NodeId id) const {
    static const Extra none;
    return records_[id]->extra == 0 ? none : extras_[records_[id]->extra];
  }
  Extra& make_extra(NodeId id);
  Extra* extra_above(const Record& record);

  void link(NodeId id, Extra& parent);
  void unlink(NodeId id, Extra& parent);
  void release(Record* record);
  void add_usage(Extra* parent, Usage change);
  void will_change(NodeId id) {
    if (observer_ != nullptr) observer_->before_change(id);
  }

  uint64_t digest_of(const Record& record, const Extra* parent) const;
  std::optional<int64_t> lapse_time(const Extra& extra) const;
  // Adds an Extra to the digest and the lapse times, or takes it out before a change.
  enum class Tally : int8_t { kOut = -1, kIn = 1 };
  void tally(const Extra& extra, Tally way);

  RecordHeap heap_;
  Slots<Record*> records_;
  Slots<Extra> extras_;
  IdIndex by_name_;
  AclTable acls_;
  boost::unordered_map<wire::SessionId, Owned> by_owner_;
  std::set<std::pair<int64_t, NodeId>> by_lapse_time_;
  mutable ChildLists child_lists_;
  mutable Folder last_folder_;
  Observer* observer_ = nullptr;
  uint64_t digest_ = 0;
  size_t ephemeral_count_ = 0;
  size_t name_bytes_ = 0;
  bool loading_ = false;
};

}  // namespace qfs::tree
