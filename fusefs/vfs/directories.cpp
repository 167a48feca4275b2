#include "fusefs/vfs/directories.h"

#include <algorithm>
#include <cerrno>

#include "fusefs/vfs/create_mode.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {

// Null if there is no such file.
Task<NodePtr> Directories::find(Call& call, NodePtr directory, std::string name) {
  if (name.size() > kMaxFileName) co_await fail(ENAMETOOLONG);
  if (!wire::is_valid_name(name)) co_await fail(EINVAL);
  ParsedName parsed = parse_file_name(name, directory->is_top());
  if (parsed.hidden) co_return nullptr;
  co_await core_.begin();
  if (parsed.role != Role::kZnode) {
    co_await core_.cache.freshen(directory);
    co_return special_file(directory, parsed.role);
  }
  if (parsed.shortened) {
    parsed.name = co_await find_long_name(directory, parsed.name, name);
    if (parsed.name.empty()) co_return nullptr;
  }
  NodePtr node = co_await core_.cache.child(directory, parsed.name);
  co_return node ? node : find_unborn(call, *directory, parsed.name);
}

Task<std::string> Directories::find_long_name(NodePtr directory, std::string beginning,
                                              std::string shown) {
  for (int pass = 0; pass < 2; ++pass) {
    if (pass > 0) co_await core_.cache.list(directory);
    const auto& entries = directory->children().entries;
    for (auto entry = entries.lower_bound(beginning);
         entry != entries.end() && entry->first.starts_with(beginning); ++entry) {
      if (file_name(entry->first, directory->is_top()) == shown) co_return entry->first;
    }
  }
  co_return "";
}

// A new file appears with its data. Until then only those who have it open find it by name.
NodePtr Directories::find_unborn(const Call& call, Node& directory, const std::string& name) const {
  for (const std::weak_ptr<Node>& weak : directory.children().unborn) {
    NodePtr node = weak.lock();
    if (!node || !node->plan || node->plan->sequential || node->removed_here ||
        node->name != name) {
      continue;
    }
    const auto open = count_descriptors(call.pid, node->identity(core_.kernel.device()));
    if (open && open->writable > 0 && std::ranges::any_of(node->handles, &Handle::dirty))
      return node;
    node->read_over_draft = true;
  }
  return nullptr;
}

Task<Description> Directories::lookup(Call& call, NodePtr directory, std::string name) {
  const NodePtr inode = co_await find(call, directory, std::move(name));
  if (!inode) co_await fail(ENOENT);
  // .data always opens, but cp -r and tar must also be able to create it.
  if (inode->role == Role::kData && directory->stat.data_length == 0 &&
      is_creating_exclusively(call.pid)) {
    co_await fail(ENOENT);
  }
  if (inode->is_directory()) co_await core_.cache.survey(inode);
  Description found = core_.describe(inode, znode_of(inode), call.pid);
  found.entry_lifetime = core_.entry_lifetime(inode);
  co_return std::move(found);
}

Task<> Directories::open(Cursor& cursor) {
  const NodePtr directory = cursor.handle.node;
  co_await core_.begin();
  co_await core_.cache.list(directory);
  const auto& entries = directory->children().entries;
  cursor.names.clear();
  cursor.names.reserve(entries.size());
  for (const auto& [name, entry] : entries) {
    if (!directory->is_top() || name != kHomePath.substr(1)) cursor.names.push_back(name);
  }
  cursor.has_data = directory->stat.data_length > 0;
  cursor.window.clear();
}

Task<std::span<const NodePtr>> Directories::read(Cursor& cursor, size_t index) {
  constexpr size_t kWindow = 1024;
  const auto is_usable = [](const NodePtr& node) { return !node || node->is_live(); };
  const size_t skipped = index - cursor.window_start;
  co_await core_.begin();
  if (index < cursor.window_start || skipped >= cursor.window.size() ||
      !std::ranges::all_of(std::span(cursor.window).subspan(skipped), is_usable)) {
    const auto rest = std::span(cursor.names).subspan(index);
    cursor.window = co_await core_.cache.children(cursor.handle.node,
                                                  rest.first(std::min(kWindow, rest.size())));
    cursor.window_start = index;
  }
  co_return std::span(cursor.window).subspan(index - cursor.window_start);
}

Task<Description> Directories::make(Call& call, NodePtr directory, std::string name, mode_t mode) {
  const ParsedName parsed = parse_file_name(name, directory->is_top());
  if (parsed.hidden || parsed.shortened || parsed.role != Role::kZnode) co_await fail(EINVAL);
  co_await fail(core_.committer.refusal());
  co_await core_.begin();
  const wire::AclList inherited = co_await core_.cache.acl(directory);
  const auto acl = core_.session.permissions().acl_for_new(inherited, mode);
  if (!acl) co_await fail(acl.error());

  const auto node = std::make_shared<Node>(directory, parsed.name);
  node->kind = Kind::kDirectory;
  node->rights = core_.session.permissions().rights(*acl);
  node->children().complete = true;
  Multi request = multi_of(client::Create{node->path(), "", wire::CreateMode::kPersistent, *acl});
  const MultiResult result = co_await core_.committer.apply(call, std::move(request));
  core_.cache.attach(directory, parsed.name, node);
  core_.cache.wrote(node, result.parts[0].stat, nullptr);
  co_await attempt(core_.cache.freshen(node));  // It was made, even if it is gone again.
  Description made = core_.describe(node, node, call.pid);
  made.entry_lifetime = core_.entry_lifetime(node);
  co_return std::move(made);
}

Task<> Directories::unlink(Call& call, NodePtr directory, std::string name) {
  co_await fail(core_.committer.refusal());
  const NodePtr node = co_await find(call, directory, std::move(name));
  if (!node) co_await fail(ENOENT);
  if (node->is_directory()) co_await fail(EISDIR);
  if (node->role != Role::kZnode) {
    if (node->role == Role::kData &&
        (directory->stat.data_length > 0 || !directory->is_readable())) {
      co_await core_.committer.apply(call, write_request(*directory, "", wire::kAnyVersion));
    }
    node->attached = false;
    co_return;
  }
  if (!node->plan) {
    const std::string path = node->path();
    const auto asking_for_acl = core_.session.get_acl(path);
    Multi request = multi_of(client::Delete{path});
    const MultiResult result = co_await core_.committer.commit(call, std::move(request));
    co_await fail(result.error == Error::kNotEmpty ? EISDIR : errno_of(result.error));
    const auto acl = co_await asking_for_acl;
    if (acl) files_.note_departure(call.pid, path, acl->acl, false);
  }
  node->removed_here = true;
}

Task<> Directories::remove(Call& call, NodePtr directory, std::string name) {
  co_await fail(core_.committer.refusal());
  const NodePtr node = co_await find(call, directory, std::move(name));
  if (!node) co_await fail(ENOENT);
  if (!node->is_directory()) co_await fail(ENOTDIR);
  for (const std::weak_ptr<Node>& weak : node->children().unborn) {
    const NodePtr file = weak.lock();
    if (file && file->plan && !file->removed_here &&
        std::ranges::any_of(file->handles, &Handle::dirty)) {
      co_await fail(ENOTEMPTY);
    }
  }
  const auto asking_for_mode = get_create_mode(core_, node);
  Multi request = multi_of(client::Delete{node->path()});
  const MultiResult result = co_await core_.committer.commit(call, std::move(request));
  co_await fail(result.error == Error::kBadArguments ? EPERM : errno_of(result.error));
  const Result<CreateMode> mode = co_await attempt(asking_for_mode);
  const CreateMode none;
  if (mode && !mode->is_default()) co_await attempt(set_create_mode(core_, call, node, none));
}

}  // namespace qfs::vfs
