#pragma once

// Carries out consensus's disk work on the log lane. All that arrives during one write goes into
// the next, so a slower disk makes larger batches. Gathering may hold that one back for a moment.

#include "quorum/replica/gathering.h"
#include "quorum/replica/snapshots.h"

namespace qfs::replica {

class Journal {
 public:
  Journal(Context& context, Snapshots& snapshots) : context_(context), snapshots_(snapshots) {}

  void flush();
  void read_for_peer(consensus::Output::Read read);
  void tick();

  bool is_full() const { return is_full_; }
  bool is_usable() const;  // Neither full nor stuck.

 private:
  size_t waiting_bytes() const;
  void take_write();
  void write();
  void maintain();

  Context& context_;
  Snapshots& snapshots_;
  Gathering gathering_;
  Index committed_ = 0;
  std::shared_ptr<const consensus::Write> write_;  // Until it has succeeded.
  size_t write_bytes_ = 0;
  bool is_writing_ = false;
  bool is_full_ = false;
  milliseconds writing_for_{};
  Time retry_at_{};
  bool is_maintaining_ = false;
  Time maintain_at_{};
  std::vector<MemberId> failed_reads_;
};

}  // namespace qfs::replica
