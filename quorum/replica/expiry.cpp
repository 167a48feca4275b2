#include "quorum/replica/expiry.h"

#include <spdlog/spdlog.h>

namespace qfs::replica {

Time Expiry::report_interval(milliseconds session_timeout) const {
  return std::min(session_timeout / 10, context_.settings.tick_time / 4);
}

void Expiry::flush() {
  if (unreported_.sessions.empty()) return;
  if (context_.node.leading() != nullptr) {
    for (const wire::SessionId session : unreported_.sessions) renew(session);
  } else {
    peers_.send(context_.node.leader(), unreported_);
  }
  unreported_.sessions.clear();
}

// It nearly stands still while this process does, for no client could have been heard meanwhile.
Time Expiry::clock() const {
  return clock_at_tick_ +
         std::min<Time>(context_.now - ticked_at_, 2 * context_.settings.heartbeat);
}

bool Expiry::is_in_charge() const {
  return context_.node.leading() != nullptr && epoch_ == context_.node.epoch();
}

void Expiry::renew(wire::SessionId session) {
  const tree::Session* found = is_in_charge() ? context_.tree().session(session) : nullptr;
  if (found == nullptr) return;
  const milliseconds timeout(found->timeout_ms);
  const Time deadline = clock() + timeout + report_interval(timeout);
  const auto [known, is_new] = deadlines_.try_emplace(session, deadline);
  if (is_new || deadline < known->second) queue_.emplace(deadline, session);
  known->second = deadline;
}

void Expiry::take_charge() {
  epoch_ = context_.node.epoch();
  deadlines_.clear();
  queue_ = {};
  for (const tree::Session& session : context_.tree().sessions()) renew(session.id);
  next_sweep_ = clock() + context_.settings.container_check_interval;
}

void Expiry::requeue_all() {
  queue_ = {};
  for (const auto& [session, deadline] : deadlines_) queue_.emplace(deadline, session);
}

void Expiry::tick() {
  clock_at_tick_ = clock();
  ticked_at_ = context_.now;
  const consensus::Node& node = context_.node;
  if (!node.is_established() || context_.state.applied().epoch != node.epoch()) return;
  if (!is_in_charge()) take_charge();
  if (queue_.size() > 2 * deadlines_.size() + 1024) requeue_all();

  wire::Buffer chores;
  expire_sessions(chores);
  // Waiting for earlier chores keeps them from piling up behind a full disk.
  if (clock() >= next_sweep_ && node.log().unwritten_bytes() < node.batch_bytes()) {
    next_sweep_ = clock() + context_.settings.container_check_interval;
    delete_lapsed_nodes(chores);
  }
  proposals_.propose_chores(chores.view());
}

void Expiry::expire_sessions(wire::Buffer& chores) {
  while (!queue_.empty() && queue_.top().first < clock()) {
    const wire::SessionId id = queue_.top().second;
    queue_.pop();
    const auto deadline = deadlines_.find(id);
    if (deadline == deadlines_.end()) continue;
    if (deadline->second >= clock()) {
      queue_.emplace(deadline->second, id);
      continue;
    }
    deadlines_.erase(deadline);
    const tree::Session& session = *context_.tree().session(id);
    spdlog::info("expiring session 0x{:x}: silent for over {} ms", static_cast<uint64_t>(id),
                 session.timeout_ms);
    ++context_.counters.sessions_expired;
    wire::Writer out(chores);
    out.frame(wire::RequestHeader{0, kActAs}, tree::Caller{id, session.generation});
    out.frame(wire::RequestHeader{0, wire::Op::kCloseSession});
    propose_if_full(chores);
  }
}

void Expiry::delete_lapsed_nodes(wire::Buffer& chores) {
  const int64_t time_ms = context_.host.wall_time_ms();
  for (const auto& path :
       context_.tree().lapsed_nodes(time_ms, context_.settings.containers_per_check)) {
    wire::Writer(chores).frame(wire::RequestHeader{0, wire::Op::kDeleteContainer}, path);
    propose_if_full(chores);
  }
}

void Expiry::propose_if_full(wire::Buffer& chores) {
  if (chores.size() < context_.node.batch_bytes() / 2) return;
  proposals_.propose_chores(chores.view());
  chores.clear();
}

}  // namespace qfs::replica
