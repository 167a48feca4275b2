#include "quorum/replica/journal.h"

#include <spdlog/spdlog.h>

#include "quorum/replica/entry_format.h"

namespace qfs::replica {

using Kind = storage::Failure::Kind;

bool Journal::is_usable() const {
  return !is_full_ && writing_for_ < 20 * context_.settings.election_timeout;
}

void Journal::flush() {
  const Index committed = context_.node.committed();
  if (std::exchange(committed_, committed) != committed) gathering_.committed(context_.now);
  if (!write_) take_write();
  if (write_ && !is_writing_ && context_.now >= retry_at_) write();
  if (!is_maintaining_ && context_.now >= maintain_at_ && context_.store->needs_maintenance()) {
    maintain();
  }
}

// Of records alone: how they fall into entries is chance, and would blur the demand.
size_t Journal::waiting_bytes() const {
  constexpr size_t kOverhead = consensus::kWeightBesidePayload + EntryHeader::kEncodedSize;
  const consensus::Log& log = context_.node.log();
  return log.unwritten_bytes() -
         std::min(log.unwritten_bytes(), log.unwritten_entries() * kOverhead);
}

void Journal::take_write() {
  const size_t waiting = waiting_bytes();
  if (const auto time = gathering_.wait_until(waiting, context_.host.now())) {
    return context_.host.ask_for_turn_at(*time);
  }
  if (auto next = context_.node.take_write()) {
    write_ = std::make_shared<const consensus::Write>(std::move(*next));
    write_bytes_ = waiting - waiting_bytes();
  }
}

void Journal::write() {
  is_writing_ = true;
  context_.run(
      Lane::kLog, [store = context_.store.get(), write = write_] { return store->write(*write); },
      [this, begun = context_.now](const storage::Result<>& written) {
        is_writing_ = false;
        writing_for_ = {};
        if (written) {
          if (std::exchange(is_full_, false)) spdlog::info("the disk has room again");
          write_.reset();
          context_.counters.log_syncs.record(context_.now - begun);
          gathering_.written(write_bytes_ + waiting_bytes(), begun, context_.now);
          context_.node.write_done();
        } else if (written.error().kind == Kind::kNoSpace) {
          if (!std::exchange(is_full_, true)) {
            spdlog::error("{}; writes wait until there is room", written.error().message);
          }
          retry_at_ = context_.now + context_.settings.election_timeout;
        } else {
          // The kernel may have dropped the pages, so a second sync could succeed and mean nothing.
          context_.fail(written.error().message);
        }
      });
}

void Journal::maintain() {
  is_maintaining_ = true;
  context_.run(
      Lane::kBackground, [store = context_.store.get()] { return store->maintain(); },
      [this](const storage::Result<>& maintained) {
        is_maintaining_ = false;
        if (maintained) return;
        if (maintained.error().kind == Kind::kIo) return context_.fail(maintained.error().message);
        maintain_at_ = context_.now + context_.settings.election_timeout;
      });
}

void Journal::read_for_peer(consensus::Output::Read read) {
  context_.run(
      Lane::kLog,
      [store = context_.store.get(), read, bytes = context_.node.batch_bytes()] {
        return store->read(read.from, bytes);
      },
      [this, read](storage::Result<std::vector<consensus::Entry>> entries) {
        if (entries) return context_.node.entries_read(read.peer, std::move(*entries));
        failed_reads_.push_back(read.peer);
        const bool was_retired = read.from <= context_.node.log().base().index;
        if (was_retired || context_.node.leading() == nullptr) return;
        if (entries.error().kind == Kind::kNoSpace) return;
        // No snapshot can stand in for an entry that waits to be committed. After a restart this
        // member sets the damage aside, and another one leads.
        if (read.from > context_.node.committed()) return context_.fail(entries.error().message);
        snapshots_.supersede(entries.error());
      });
}

void Journal::tick() {
  if (is_writing_) writing_for_ += context_.settings.heartbeat;
  for (const MemberId peer : std::exchange(failed_reads_, {})) context_.node.entries_read(peer, {});
}

}  // namespace qfs::replica
