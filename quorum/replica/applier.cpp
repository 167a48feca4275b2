#include "quorum/replica/applier.h"

#include <spdlog/spdlog.h>

#include <limits>

namespace qfs::replica {
namespace {

constexpr size_t kCheckpoints = 1024;
constexpr size_t kEverything = std::numeric_limits<size_t>::max();

}  // namespace

Applier::Applier(Context& context, Observer& observer, Snapshots& snapshots)
    : context_(context), observer_(observer), snapshots_(snapshots) {
  note_checkpoint();
}

void Applier::apply_committed() { apply_about(kEverything); }

void Applier::apply_slice() { apply_about(slice_bytes()); }

// Nothing is left over that the cache might drop, or that changes the leader or the members.
size_t Applier::slice_bytes() const {
  size_t backlog = 0;
  for (Index index = context_.applied() + 1; index <= context_.node.committed(); ++index) {
    const consensus::Entry* entry = context_.node.log().cached(index);
    if (entry == nullptr || entry->kind != consensus::EntryKind::kData) return kEverything;
    backlog += weight_of(*entry);
  }
  if (backlog > context_.settings.log_cache_bytes / 4) return kEverything;
  return std::max(context_.settings.slice_bytes, backlog / 4);  // Reads can make turns long.
}

void Applier::apply_about(size_t bytes) {
  for (size_t done = 0; context_.applied() < context_.node.committed();) {
    if (done >= bytes) return context_.host.ask_for_turn();
    const consensus::Entry* entry = context_.node.log().cached(context_.applied() + 1);
    if (entry == nullptr) return read_from(context_.applied() + 1);
    done += weight_of(*entry);
    apply(*entry);
  }
}

void Applier::apply(const consensus::Entry& entry) {
  snapshots_.note_applied(context_.state.apply(entry, observer_), weight_of(entry));
  note_checkpoint();
  warm_memory();
}

void Applier::warm_memory() {
  if (is_warming_) return;
  if (auto job = context_.tree().take_warming_job()) {
    is_warming_ = true;
    context_.host.run(Lane::kBackground, std::move(job), [this] { is_warming_ = false; });
  }
}

void Applier::read_from(Index from) {
  if (std::exchange(is_reading_, true)) return;
  context_.run(
      Lane::kLog,
      [store = context_.store.get(), from, bytes = context_.node.batch_bytes()] {
        return store->read(from, bytes);
      },
      [this, from](const storage::Result<std::vector<consensus::Entry>>& entries) {
        is_reading_ = false;
        if (from != context_.applied() + 1) return;
        if (!entries) return context_.fail(entries.error().message);
        const consensus::Node& node = context_.node;
        // The disk reads the next ones while these are applied.
        const Index next = entries->back().position.index + 1;
        if (next <= node.committed() && node.log().cached(next) == nullptr) read_from(next);
        for (const consensus::Entry& entry : *entries) {
          if (entry.position.index > node.committed() || !node.log().holds(entry.position)) break;
          apply(entry);
        }
      });
}

void Applier::replace_state(tree::Tree tree, consensus::Position position) {
  context_.state = StateMachine(std::move(tree), position);
  snapshots_.adopted(position.index);
  note_checkpoint();
}

void Applier::note_checkpoint() {
  const tree::Tree& tree = context_.tree();
  if (!checkpoints_.empty() && checkpoints_.back().zxid == tree.zxid()) checkpoints_.pop_back();
  if (checkpoints_.size() == kCheckpoints) checkpoints_.pop_front();
  checkpoints_.push_back({tree.zxid(), tree.digest()});
  compare();
}

void Applier::compare_with(wire::Checkpoint leaders) {
  if (!leaders_) leaders_ = leaders;  // A member that lags would otherwise never get to compare.
  compare();
}

void Applier::compare() {
  if (!leaders_ || leaders_->zxid > checkpoints_.back().zxid) return;
  const wire::Checkpoint leaders = *std::exchange(leaders_, std::nullopt);
  const auto own =
      std::ranges::lower_bound(checkpoints_, leaders.zxid, {}, &wire::Checkpoint::zxid);
  if (own->zxid != leaders.zxid || own->digest == leaders.digest) return;
  if (context_.counters.digest_mismatches++ == 0) {
    spdlog::critical("this member's tree differs from the leader's at zxid 0x{:x}", leaders.zxid);
  }
}

}  // namespace qfs::replica
