#include "fusefs/daemon/requests.h"

#include <algorithm>
#include <cerrno>

#include "fusefs/vfs/processes.h"

namespace qfs::daemon {

using namespace std::chrono_literals;
using vfs::Clock;

void Request::resume() { owner->finish(*this, task.progress().error); }

Request& Requests::add(fuse_req_t fuse, fuse_ino_t inode, Patience patience) {
  ++core_.counters.calls;
  Request& request = waiting_.emplace_front();
  request.fuse = fuse;
  request.inode = inode;
  request.call.pid = fuse_req_ctx(fuse)->pid;
  request.patience = patience;
  request.owner = this;
  request.self = waiting_.begin();
  return request;
}

void Requests::run(Request& request, vfs::Task<> task) {
  request.task = std::move(task);
  if (!request.task.running()) return request.resume();
  request.started = Clock::now();
  if (queued_behind_timeout(request)) {
    last_timeout_.when = request.started;
    return finish(request, ENOTCONN);
  }
  request.task.progress().finished.add(request);
  const auto on_interrupt = [](fuse_req_t /*fuse*/, void* data) {
    auto* interrupted = static_cast<Request*>(data);
    interrupted->interrupted = interrupted->owner->new_interrupt_ = true;
  };
  fuse_req_interrupt_func(request.fuse, on_interrupt, &request);
}

void Requests::finish(Request& request, int error) {
  fuse_req_t fuse = request.fuse;
  if (request.task.running()) request.call.ended_with = error;
  waiting_.erase(request.self);
  if (error != 0) fuse_reply_err(fuse, error);
}

// The kernel lets one call at a time into a directory. Those behind it have done their waiting.
bool Requests::queued_behind_timeout(const Request& request) const {
  return request.patience == Patience::kNormal && !request.call.in_doubt &&
         request.inode == last_timeout_.inode && request.call.pid != last_timeout_.pid &&
         request.started - last_timeout_.when < 50ms && !core_.session.is_ready();
}

bool Requests::has_timed_out(const Request& request, Clock::time_point now) const {
  const auto since = core_.session.stalled_since();
  if (!since || now - std::max(*since, request.started) < core_.settings.timeout) return false;
  // However short the timeout, a server that is merely busy gets a moment.
  return !core_.session.is_ready() || now - *since >= 1s;
}

int Requests::reason_to_end(const Request& request, Clock::time_point now) {
  const bool blocks = request.patience == Patience::kLock || request.patience == Patience::kStream;
  const pid_t pid = request.call.pid;
  // A caller would take EINTR or ENOTCONN to mean that nothing has happened.
  const bool in_doubt = request.call.in_doubt;
  if (request.interrupted && (blocks || now - request.started > 200ms) &&
      vfs::has_urgent_signal(pid, blocks)) {
    return in_doubt ? EIO : EINTR;
  }
  if (request.patience == Patience::kStream || !has_timed_out(request, now)) return 0;
  if (request.patience == Patience::kClose && !vfs::is_exiting(pid)) return 0;
  ++core_.counters.timeouts;
  last_timeout_ = {request.inode, pid, now};
  return in_doubt ? EIO : ENOTCONN;
}

void Requests::check() {
  new_interrupt_ = false;
  const Clock::time_point now = Clock::now();
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    Request& request = *next++;
    if (const int error = reason_to_end(request, now)) finish(request, error);
  }
  vfs::run_woken();
}

void Requests::fail_all(int error) {
  while (!waiting_.empty()) finish(waiting_.front(), waiting_.front().call.in_doubt ? EIO : error);
  vfs::run_woken();
}

}  // namespace qfs::daemon
