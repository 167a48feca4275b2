#include <cerrno>

#include "fusefs/vfs/create_mode.h"
#include "fusefs/vfs/files.h"
#include "fusefs/vfs/last_close.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {
namespace {

namespace perm = wire::perm;

// vim makes this file, and saves in place unless it comes out with the original's mode. In place
// is one version that keeps the ACL; the other way deletes the znode and makes a new one.
bool is_vim_probe(std::string_view name, int flags) {
  return name == "4913" && (flags & (O_EXCL | O_NOFOLLOW)) == (O_EXCL | O_NOFOLLOW);
}

}  // namespace

HandlePtr Files::make_handle(const NodePtr& inode, const NodePtr& node, int flags) {
  auto handle = std::make_shared<Handle>(inode, node, flags);
  open_.push_back(*handle);
  return handle;
}

Task<HandlePtr> Files::open(Call& call, NodePtr inode, int flags) {
  NodePtr node = co_await core_.znode(inode, true);
  if (inode->role == Role::kLock || inode->role == Role::kEvents) {
    co_return co_await open_special(std::move(inode), std::move(node), flags);
  }
  HandlePtr handle = make_handle(inode, node, flags);
  if (handle->writable()) {
    co_await fail(core_.committer.refusal());
    if (!node->plan) co_await check_writable(handle);
    co_await fail(core_.committer.refusal());  // A lock may have been lost meanwhile.
    handle->overwrites = (flags & O_TRUNC) != 0;
  } else if (node->plan) {
    co_await fail(ENOENT);
  }
  if (handle->overwrites) {
    handle->draft.emplace();
  } else if (!node->plan) {
    co_await renew(handle);
  }
  if (handle->writable()) note_opener(*handle, call.pid, core_.kernel.device());
  for (const Handle* other : node->handles) {
    if (!handle->writable() && other->dirty()) node->read_over_draft = true;
  }
  co_return std::move(handle);
}

Task<HandlePtr> Files::open_special(NodePtr inode, NodePtr directory, int flags) {
  HandlePtr handle = make_handle(inode, directory, flags);
  if (inode->role == Role::kLock) co_return std::move(handle);
  if (handle->writable() || !directory->is_readable()) co_await fail(EACCES);
  co_await core_.cache.survey_subtree(directory);
  handle->stream = std::make_shared<EventStream>(
      directory->path(), [reader = handle.get()] { reader->wake_poller(); });
  core_.streams.add(*handle->stream);
  co_return std::move(handle);
}

Task<> Files::renew(HandlePtr handle) {
  if (handle->inode->role == Role::kLock || handle->stream) co_return;
  const NodePtr node = handle->node;
  handle->snapshot = co_await core_.cache.data(node);
  handle->version = node->stat.version;
  handle->revision = node->revision;
  handle->read_to_end = false;
}

// Any quota on the path has its node below this one.
Task<Answer<Stat>> Files::ask_for_quota(const std::string& path) {
  const std::string top = path == "/" ? "/zookeeper" : path.substr(0, path.find('/', 1));
  return core_.session.exists("/zookeeper/quota" + top);
}

Task<> Files::check_writable(HandlePtr handle) {
  const NodePtr node = handle->node;
  const bool quorum_is_fresh = core_.committer.quorum_is_fresh();
  const auto asking_for_quota = ask_for_quota(node->path());
  co_await core_.cache.acl(node);
  const Answer<Stat> quota = co_await asking_for_quota;
  if (!failed_with(quota, Error::kNoNode)) handle->proven_size = 0;
  Multi trial = write_request(*node, "", wire::kAnyVersion);
  if (!quorum_is_fresh || trial.parts.size() > 1 || (node->rights.certain & perm::kWrite) == 0) {
    const Result<void> tried = co_await attempt(core_.committer.rehearse(std::move(trial)));
    if (!tried) co_await fail(tried.error() == ENOENT ? ESTALE : tried.error());
  }
}

void Files::note_departure(pid_t by, std::string path, wire::AclList acl, bool renamed) {
  departure_ = {by, std::move(path), std::move(acl), renamed, Clock::now()};
}

// The ACL of the file that this call is replacing, if that is narrower than the directory's.
const wire::AclList* Files::acl_to_keep(const Call& call, const Node& node, int flags,
                                        const wire::AclList& inherited) const {
  const Departure& old = departure_;
  const bool replaces = old.by == call.pid && (old.renamed || (flags & O_EXCL) != 0) &&
                        Clock::now() - old.when < std::chrono::seconds(2) &&
                        old.path == node.path();
  const bool keeps = replaces && old.acl != inherited && has_no_more_readers(old.acl, inherited) &&
                     (core_.session.permissions().rights(old.acl).mine & perm::kWrite) != 0;
  return keeps ? &old.acl : nullptr;
}

Task<Creation> Files::plan_file(Call& call, NodePtr node, int flags, mode_t mode) {
  const auto asking_for_acl = core_.cache.acl(node->parent);
  const auto asking_for_mode = get_create_mode(core_, node->parent);
  wire::AclList inherited = co_await asking_for_acl;
  const CreateMode create_mode = co_await asking_for_mode;
  if (const wire::AclList* kept = acl_to_keep(call, *node, flags, inherited)) {
    inherited = *kept;
    node->inherited_acl = std::make_unique<wire::AclList>(inherited);
  }
  auto acl = core_.session.permissions().acl_for_new(inherited, mode);
  if (!acl) co_await fail(acl.error());
  Creation how;
  how.acl = std::move(*acl);
  how.ephemeral = create_mode.ephemeral;
  how.sequential = create_mode.sequential;
  how.must_be_new = (flags & O_EXCL) != 0;
  co_return std::move(how);
}

Task<HandlePtr> Files::create(Call& call, NodePtr directory, std::string name, int flags,
                              mode_t mode) {
  const ParsedName parsed = parse_file_name(name, directory->is_top());
  if (parsed.role != Role::kZnode) {
    co_return co_await open(call, special_file(directory, parsed.role), flags | O_TRUNC);
  }
  if (parsed.hidden || parsed.shortened) co_await fail(EINVAL);
  co_await fail(core_.committer.refusal());
  co_await core_.begin();
  const auto node = std::make_shared<Node>(directory, parsed.name);
  const std::string path = node->path();
  const bool quorum_is_fresh = core_.committer.quorum_is_fresh();
  const auto asking_for_quota = ask_for_quota(path);
  const Creation how = co_await plan_file(call, node, flags, mode);
  const Answer<Stat> quota = co_await asking_for_quota;
  const bool has_quota = !failed_with(quota, Error::kNoNode);

  node->plan = std::make_unique<Creation>(how);
  node->kind = Kind::kFile;
  node->rights = core_.session.permissions().rights(how.acl);
  node->stat.ctime = node->stat.mtime = std::time(nullptr) * 1000;
  node->vim_probe = is_vim_probe(name, flags);
  node->renumber();
  if (how.must_be_new && (mode & S_IROTH) == 0) node->temporary_since = Clock::now();
  HandlePtr handle = make_handle(node, node, flags);
  handle->overwrites = (flags & (O_TRUNC | O_EXCL)) != 0;
  if (has_quota) handle->proven_size = 0;

  Multi trial = multi_of(how.request(path, ""));
  if ((how.must_be_new && !how.sequential) || !handle->writable()) {
    const bool born = co_await drafts_.give_birth(call, handle);
    if (!born) co_await fail(ESTALE);
    handle->unannounced_since.reset();
    co_await attempt(core_.cache.freshen(handle->node));
  } else {
    if (!quorum_is_fresh || has_quota || (directory->rights.certain & perm::kCreate) == 0) {
      const Result<void> tried = co_await attempt(core_.committer.rehearse(std::move(trial)));
      if (!tried && tried.error() != EEXIST) co_await fail(tried.error());
    }
    co_await fail(core_.committer.refusal());
    if (handle->overwrites) handle->draft.emplace();
    auto& unborn = directory->children().unborn;
    std::erase_if(unborn, [](const auto& weak) { return weak.expired() || !weak.lock()->plan; });
    unborn.push_back(node);
  }
  if (handle->writable()) note_opener(*handle, call.pid, core_.kernel.device());
  co_return std::move(handle);
}

}  // namespace qfs::vfs
