#pragma once

#include <list>
#include <string>
#include <vector>

#include "fusefs/vfs/in_flight.h"
#include "fusefs/vfs/session.h"

namespace qfs::vfs {

using client::Multi;
using client::MultiResult;

// How a znode is to be made.
struct Creation {
  wire::AclList acl;
  bool directory = false;
  bool ephemeral = false;
  bool sequential = false;
  bool container = false;
  int64_t ttl_ms = 0;
  bool must_be_new = false;  // Writing to a node of the same name would not do instead.

  client::Create request(std::string path, std::string data) const;
};

Multi multi_of(Multi::Part part);
// Adds the parts that give `path` a child for an instant, so that it is a directory for good.
void add_pin(Multi& multi, const std::string& path);

// Applies each change exactly once, however often the connection drops.
//
// A change is a multi whose first part bumps a receipt, an ephemeral of this session, from a known
// version. Sent twice, it fails the second time at that part, which also tells that it was applied.
// Without a receipt (the session has expired, or /.quorumfs cannot be written) the nodes themselves
// are the evidence, and if they leave it open the change fails with EIO.
class Committer {
 public:
  Committer(Session& session, const Settings& settings, Counters& counters)
      : session_(session), settings_(settings), counters_(counters) {}

  // EROFS or EIO if nothing may be changed now.
  int refusal() const;
  // From raise_fence() until as many lower_fence(), every change is refused.
  void raise_fence() { ++fences_; }
  void lower_fence() { --fences_; }

  size_t max_data_size(const std::string& path, const Creation* how = nullptr) const;

  // What the server refuses is in the result. After a lost reply, its Stats are zero.
  Task<MultiResult> commit(Call& call, Multi multi);
  // As commit(), but fails if the server refuses.
  Task<MultiResult> apply(Call& call, Multi multi);
  // Makes a node that shows as the type that it is meant to have, after the parts in `multi`. The
  // result has one part, the new node.
  Task<MultiResult> create(Call& call, Multi multi, std::string path, std::string data,
                           Creation how);
  Task<> set_acl(Call& call, std::string path, wire::AclList acl, int32_t aversion);

  Task<> earlier_commits_ended() { return commits_.earlier_ended(); }

  // Has the quorum try a change and undo it, and fails as the change would.
  Task<> rehearse(Multi multi);
  // Whether the quorum answered so lately that asking it again would prove nothing new.
  bool quorum_is_fresh() const;
  Task<> confirm_quorum();

  // The ACL for a child of /.quorumfs, which is made if it is missing.
  Task<wire::AclList> prepare_home();

 private:
  struct Receipt {
    wire::SessionId session = 0;
    std::string path;
    int32_t version = 0;
    bool certain = true;  // Whether `version` is.
    bool busy = false;
  };
  enum class Verdict : uint8_t { kApplied, kNotApplied, kUnknown };

  Task<Receipt*> take_receipt();
  Task<std::optional<MultiResult>> send_with_receipt(Call& call, Multi multi, Receipt& receipt);
  Task<std::optional<MultiResult>> send_bare(Call& call, const Multi& multi);
  Task<std::optional<MultiResult>> examine(const Multi& multi, wire::Zxid sent_after);
  Task<Verdict> judge(const Multi::Part& part, wire::Zxid sent_after);
  Task<MultiResult> reconstruct(const Multi& multi, wire::Zxid applied_at);
  Task<std::string> find_sequential(std::string prefix, wire::Zxid czxid);

  Session& session_;
  const Settings& settings_;
  Counters& counters_;
  int fences_ = 0;
  InFlight commits_;
  std::list<Receipt> receipts_;
  uint64_t receipts_made_ = 0;
  Clock::time_point retry_receipts_at_;
  Clock::time_point quorum_answered_;
};

}  // namespace qfs::vfs
