#pragma once

// Quotas are ordinary nodes. For a path P, /zookeeper/quota/P/zookeeper_limits holds the limits,
// and the server keeps the usage in its sibling zookeeper_stats.

#include <string>
#include <string_view>

#include "quorum/tree/journal.h"

namespace qfs::tree {

inline constexpr std::string_view kQuotaPath = "/zookeeper/quota";

class Quotas {
 public:
  explicit Quotas(Journal& journal) : journal_(journal), nodes_(journal.nodes()) {}

  // Whether the nearest quota over `path` lets its usage change by this much.
  bool allow(std::string_view path, Usage change, bool enforce) {
    return !any() || check(path, change, enforce);
  }
  // Brings the recorded usage up to date after a create, delete or change of size.
  void changed(std::string_view path) {
    if (any()) record_usage(path);
  }
  void record_all();

  // Whether the session has room for an ephemeral at `path`.
  bool allow_ephemeral(wire::SessionId owner, std::string_view path);

  bool any() {
    if (root_ == 0) root_ = nodes_.find(kQuotaPath);  // It cannot be deleted.
    return nodes_.first_child(root_) != 0;
  }
  std::string take_warning() { return std::exchange(warning_, {}); }

 private:
  template <class Visit>
  void for_each_over(std::string_view path, Visit visit) const;
  bool check(std::string_view path, Usage change, bool enforce);
  void record_usage(std::string_view path);
  void record(NodeId quota, NodeId subject);

  Journal& journal_;
  const Nodes& nodes_;
  NodeId root_ = 0;
  std::string warning_;
};

}  // namespace qfs::tree
