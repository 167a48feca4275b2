#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string>

#include "quorum/tree/node.h"

namespace qfs::tree {

// A bounded cache of getChildren replies, so that listing an unchanged node is one copy.
class ChildLists {
 public:
  static constexpr uint32_t kFewestChildren = 8;  // Shorter lists are not worth keeping.

  const std::string* find(NodeId parent) const;
  void keep(NodeId parent, std::string_view encoded);
  void forget(NodeId parent);

 private:
  boost::unordered_flat_map<NodeId, std::string> lists_;
  size_t bytes_ = 0;
};

}  // namespace qfs::tree
