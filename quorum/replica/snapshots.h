#pragma once

// Takes this member's snapshots, one short slice of the tree at a time, and retires the log behind
// them.

#include <deque>

#include "quorum/replica/context.h"

namespace qfs::replica {

class Snapshots {
 public:
  explicit Snapshots(Context& context) : context_(context), newest_(context.applied()) {}

  void note_applied(size_t changes, size_t bytes);
  // `keep_from` is the oldest entry that a follower still needs.
  void flush(Index keep_from);

  Index newest() const { return newest_; }
  bool is_busy() const { return job_ != nullptr; }
  void begin();  // Of the tree as it is now. Only when not busy.
  // The stored log or snapshot cannot be read, so a new snapshot must take their place.
  void supersede(const storage::Failure& failure);
  void adopted(Index snapshot);  // One from the leader has replaced the tree.

 private:
  struct Job {
    Index index = 0;
    bool supersedes = false;
    bool is_durable = false;
    std::unique_ptr<storage::SnapshotWriter> writer;  // The background lane's.
  };

  bool is_due() const;
  void step(std::function<storage::Result<>(Job&)> work, bool is_last);
  void write_next_chunk();
  void publish(Index keep_from);
  void give_up(const storage::Failure& failure);
  void drop_job();

  Context& context_;
  std::shared_ptr<Job> job_;
  Index newest_;
  std::deque<Index> earlier_;  // How far back a follower can hold the log.
  size_t changes_ = 0;
  size_t bytes_ = 0;
  bool must_supersede_ = false;
  Time retry_at_{};
};

}  // namespace qfs::replica
