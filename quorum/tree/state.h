#pragma once

#include <boost/unordered/unordered_map.hpp>
#include <vector>

#include "quorum/tree/nodes.h"

namespace qfs::tree {

class Sessions {
 public:
  Session* find(wire::SessionId id) {
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : &found->second;
  }
  bool add(const Session& session);  // False if the id is taken.
  void remove(wire::SessionId id);

  std::vector<Session> sorted() const;
  size_t size() const { return by_id_.size(); }
  // Leaves out what a resume changes, since that spends no zxid.
  uint64_t digest() const { return digest_; }

 private:
  boost::unordered_map<wire::SessionId, Session> by_id_;
  uint64_t digest_ = 0;
};

// All that a snapshot holds. Servers use it through Tree; offline tools work on it directly.
struct State {
  // Adds whichever of /, /zookeeper, /zookeeper/quota and /zookeeper/config are missing.
  void add_built_in_nodes();
  uint64_t digest() const { return nodes.digest() + sessions.digest(); }

  wire::Zxid zxid = 0;
  Sessions sessions;
  Nodes nodes;
};

}  // namespace qfs::tree
