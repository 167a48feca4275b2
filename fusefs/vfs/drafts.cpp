#include "fusefs/vfs/drafts.h"

#include <spdlog/spdlog.h>

#include <cerrno>
#include <cstring>

#include "protocol/wire/path.h"

namespace qfs::vfs {
namespace {

// A file closed unwritten was emptied at its open, as far as anyone can tell. That is not to undo
// what others have written since.
bool is_superseded_truncation(const Handle& handle) {
  const bool closed = handle.opener.has_closed || handle.released;
  return closed && handle.edits == 0 && handle.revision != handle.node->revision;
}

// The new file that the handle opened has come to hold another's value.
void mark_unread(Handle& handle) {
  handle.revision = handle.node->revision - 1;
  handle.version = -2;  // No change in place can build on a value that was never read.
}

void pass_on_append(const Handle& appender, std::string_view tail) {
  for (Handle* other : appender.node->handles) {
    if (other->keeps_appends_of(appender)) other->appended_by_others += tail;
  }
}

}  // namespace

Task<> Drafts::save(Call& call, HandlePtr handle) {
  co_await fail(handle->error);
  if (!handle->dirty()) co_return;
  const auto save = std::make_shared<Save>(call);
  background_.spawn(run(save, handle));
  const OnExit abandon([&] {
    if (save->progress.done) return;
    if (handle->error == 0)
      spdlog::warn("the writer of {} stopped waiting; its commit goes on", handle->node->path());
    save->call.kernel_announces = false;
    save->late.emplace(core_.late_commits);
    handle->abandoned = true;
  });
  call.in_doubt = true;
  while (!save->progress.done) co_await save->progress.finished.next();
  co_await fail(save->progress.error);
}

Task<> Drafts::save_all_of(Call& call, NodePtr node) {
  std::vector<HandlePtr> writers;
  for (Handle* handle : node->handles) {
    if (handle->writable()) writers.push_back(handle->shared_from_this());
  }
  for (const HandlePtr& handle : writers) co_await save(call, handle);
}

Task<> Drafts::run(std::shared_ptr<Save> save, HandlePtr handle) {
  const InFlight::Ticket ticket(saves_);
  while (handle->node->committing) co_await node_freed_.next();
  const NodePtr node = handle->node;
  node->committing = true;
  const Result<void> result = co_await attempt(commit(save->call, handle));
  node->committing = false;
  node_freed_.wake();
  if (!result) spoil(*handle, result.error());
  if (save->late) handle->abandoned = false;
  save->late.reset();
  save->progress.finish(result ? 0 : result.error());
}

void Drafts::spoil(Handle& handle, int error) {
  if (handle.error != 0) return;
  const std::string path = handle.node->path();
  spdlog::error("what was written to {} is not committed: {}", path, std::strerror(error));
  ++core_.counters.failed_commits;
  core_.streams.failed("commit_failed", path, error);
  handle.error = error;
  handle.close_reports_error = true;
  handle.draft.reset();
  handle.appended.clear();
  handle.wake_poller();
}

Task<> Drafts::commit(Call& call, HandlePtr handle) {
  co_await core_.session.ready();
  co_await fail(handle->interrupted_write ? EIO : handle->error);
  if (handle->node->removed_here) co_return;
  while (handle->node->plan) {
    const bool born = co_await give_birth(call, handle);
    if (born) co_return;
    co_await join_existing(handle);
  }
  if (is_superseded_truncation(*handle)) handle->draft.reset();
  if (!handle->dirty()) co_return;
  if (core_.is_lost_ephemeral(*handle->node)) co_await fail(ESTALE);
  if (znode_of(handle->inode) != handle->node) call.kernel_announces = false;
  if (!handle->node->is_live()) {
    // Only a change in place depends on what the deleted node held.
    if (handle->draft && !handle->overwrites) co_await fail(ESTALE);
    const NodePtr again = co_await core_.cache.child(handle->node->parent, handle->node->name);
    if (!again || again->is_directory()) co_await fail(ESTALE);
    handle->follow(again);
    call.kernel_announces = false;
  }
  co_await fail(handle->error);
  if (handle->draft) co_return co_await replace(call, handle);
  co_await append(call, handle);
}

Task<bool> Drafts::give_birth(Call& call, HandlePtr handle) {
  const NodePtr unborn = handle->node;
  const Creation how = *unborn->plan;
  const auto value = std::make_shared<const std::string>(handle->content() + handle->appended);
  const uint64_t edits = handle->edits;
  const size_t appended = handle->appended.size();
  Call quietly = call;  // The kernel raised CREATE at the open.
  quietly.kernel_announces = true;
  call.in_doubt = true;
  Multi nothing_before;
  const MultiResult result = co_await core_.committer.create(quietly, std::move(nothing_before),
                                                             unborn->path(), *value, how);
  if (result.error == Error::kNodeExists && !how.must_be_new && !how.sequential) co_return false;
  co_await fail(errno_of(result.error));

  unborn->plan.reset();
  pass_on_append(*handle, std::string_view(handle->appended).substr(0, appended));
  handle->appended.erase(0, appended);
  if (handle->edits == edits) handle->draft.reset();
  const client::Created& made = result.parts[0];
  if (made.path.empty()) co_return true;  // It was consumed before its name could be learned.
  NodePtr node = unborn;
  if (how.sequential) {
    node = std::make_shared<Node>(unborn->parent, "");
    node->kind = Kind::kFile;
    node->rights = unborn->rights;
    node->until_closed = std::exchange(unborn->until_closed, false);
    move_handles(*unborn, node);
  }
  node->ttl_ms = how.ttl_ms;
  if (how.ephemeral) node->owned_by = core_.session.id();
  core_.cache.attach(unborn->parent, std::string(wire::name_of(made.path)), node);
  handle->version = value->empty() && !how.ephemeral ? 1 : 0;
  committed(call, *handle, made.stat, value);
  for (Handle* other : node->handles) {
    if (other != handle.get() && !value->empty()) mark_unread(*other);
  }
  if (how.sequential) {
    core_.announcer.announce(Replay::Action::kCreate, node);
    handle->unannounced_since.reset();
  } else if (!call.kernel_announces) {
    core_.announcer.announce(Replay::Action::kWrite, node);
  }
  co_return true;
}

// Somebody else made the file first, so this open becomes an open of theirs.
Task<> Drafts::join_existing(HandlePtr handle) {
  const NodePtr unborn = handle->node;
  const NodePtr existing = co_await core_.cache.child(unborn->parent, unborn->name);
  if (!existing) co_return;
  if (existing->is_directory()) co_await fail(EISDIR);
  if (handle->draft && !handle->overwrites) co_await fail(ESTALE);
  unborn->plan.reset();
  move_handles(*unborn, existing);
  mark_unread(*handle);
}

Task<> Drafts::replace(Call& call, HandlePtr handle) {
  *handle->draft += std::exchange(handle->appended_by_others, {});
  const auto value = std::make_shared<const std::string>(*handle->draft);
  const uint64_t edits = handle->edits;
  const int32_t version = handle->overwrites ? wire::kAnyVersion : handle->version;
  Multi request = write_request(*handle->node, *value, version);
  const bool pins = request.parts.size() > 1;
  const MultiResult result = co_await core_.committer.commit(call, std::move(request));
  co_await fail(result.error == Error::kNoNode ? ESTALE : errno_of(result.error));
  if (handle->edits == edits) handle->draft.reset();
  ++handle->version;
  committed(call, *handle, pins ? Stat() : result.parts[0].stat, value);
}

Task<> Drafts::append(Call& call, HandlePtr handle) {
  const std::string tail = handle->appended;
  const NodePtr node = handle->node;
  for (;;) {
    const Value old = co_await core_.cache.data(node);
    co_await fail(handle->error);
    const auto value = std::make_shared<const std::string>(*old + tail);
    if (value->size() > core_.committer.max_data_size(node->path())) co_await fail(EFBIG);
    const int32_t version = node->stat.version;
    Multi request = write_request(*node, *value, version);
    const bool pins = request.parts.size() > 1;
    const MultiResult result = co_await core_.committer.commit(call, std::move(request));
    if (result.error == Error::kBadVersion) {
      core_.cache.outdate(*node);
      continue;
    }
    co_await fail(result.error == Error::kNoNode ? ESTALE : errno_of(result.error));
    pass_on_append(*handle, tail);
    handle->appended.erase(0, tail.size());
    handle->version = version + 1;
    committed(call, *handle, pins ? Stat() : result.parts[0].stat, value);
    co_return;
  }
}

void Drafts::committed(const Call& call, Handle& handle, const Stat& stat, const Value& value) {
  const NodePtr node = handle.node;
  core_.cache.wrote(node, stat, value);
  if (stat.czxid != 0) handle.version = stat.version;
  handle.snapshot = value;
  handle.revision = node->revision;
  handle.written = handle.dirty();
  const bool was_missed = std::exchange(node->read_over_draft, false);
  if (!call.kernel_announces) return;
  // The kernel raised MODIFY at the write, and whoever looked then found the old value.
  if (was_missed) core_.announcer.announce(Replay::Action::kModify, node);
  if (handle.writable() && !std::exchange(handle.unannounced_since, Clock::now())) {
    unannounced_.push_back(handle.weak_from_this());
  }
}

// The kernel raises CLOSE_WRITE at the last close, which for a file that stays open is too late.
void Drafts::tick() {
  constexpr std::chrono::milliseconds kPatience{200};
  const Clock::time_point now = Clock::now();
  std::erase_if(unannounced_, [&](const std::weak_ptr<Handle>& weak) {
    const HandlePtr handle = weak.lock();
    if (!handle || handle->released || !handle->unannounced_since) return true;
    if (now - *handle->unannounced_since < kPatience) return false;
    handle->unannounced_since.reset();
    if (handle->node->is_live()) core_.announcer.announce(Replay::Action::kWrite, handle->node);
    return true;
  });
}

}  // namespace qfs::vfs
