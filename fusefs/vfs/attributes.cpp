#include "fusefs/vfs/attributes.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <cerrno>

#include "fusefs/vfs/create_mode.h"
#include "fusefs/vfs/locks.h"
#include "protocol/wire/path.h"
#include "protocol/wire/text.h"

namespace qfs::vfs {
namespace {

constexpr std::string_view kPrefix = "user.zk.";

template <class Record, class Visit>
void for_each_field(const Record& record, Visit visit) {
  using Members = boost::describe::describe_members<Record, boost::describe::mod_public>;
  boost::mp11::mp_for_each<Members>(
      [&](auto member) { visit(member.name, record.*member.pointer); });
}

std::optional<std::string> stat_field(const Stat& stat, std::string_view name) {
  std::optional<std::string> found;
  for_each_field(stat, [&](std::string_view field, auto value) {
    if (field == name) found = std::to_string(value);
  });
  return found;
}

std::optional<bool> parse_flag(std::string_view value) {
  if (value == "0" || value == "1") return value == "1";
  return std::nullopt;
}

// Other namespaces are said to be unsupported, so that ls stops asking for them.
int error_for_unknown(std::string_view name) {
  return name.starts_with("user.") ? ENODATA : EOPNOTSUPP;
}

std::optional<std::string> fence_of(const Node& inode) {
  wire::Zxid fence = 0;
  for (const Handle* handle : inode.handles) {
    const Lock* lock = handle->lock.get();
    const bool is_ours = lock != nullptr && handle->inode->role == inode.role;
    if (is_ours && lock->is_held() && !lock->lost && !lock->released)
      fence = std::max(fence, lock->fence);
  }
  return fence == 0 ? std::nullopt : std::optional(std::to_string(fence));
}

}  // namespace

std::string Attributes::list(const Node& inode) {
  std::string names;
  if (inode.role == Role::kLock || inode.role == Role::kEvents) return names;
  if (inode.plan || !(inode.role == Role::kZnode ? inode : *inode.parent).is_readable())
    return names;
  for_each_field(Stat(), [&](std::string_view field, auto /*value*/) {
    names.append(kPrefix).append(field).push_back('\0');
  });
  return names;
}

int Attributes::remove(std::string_view name) const {
  if (!name.starts_with(kPrefix)) return error_for_unknown(name);
  if (core_.settings.read_only) return EROFS;
  return stat_field(Stat(), name.substr(kPrefix.size())) ? 0 : EPERM;
}

// These answer while the mount is cut off.
std::optional<std::string> Attributes::get_of_mount(std::string_view name) {
  const client::Client& client = core_.session.client();
  if (name == "session") return std::to_string(client.session_id());
  if (name == "server") return client.server();
  if (name == "state") {
    const bool greeting = client.connected() && !core_.session.is_ready();
    return std::string(name_of(greeting ? client::State::kDisconnected : client.state()));
  }
  if (name != "counters") return std::nullopt;
  Counters& counters = core_.counters;
  counters.cache_bytes = core_.cache.bytes();
  counters.cache_limit = core_.settings.cache_bytes;
  counters.cached_nodes = core_.cache.nodes();
  counters.kernel_inodes = core_.inodes.size();
  std::string text;
  for_each_field(counters, [&](std::string_view field, uint64_t value) {
    text += fmt::format("{}{} {}", text.empty() ? "" : "\n", field, value);
  });
  return text;
}

Task<std::string> Attributes::get(Call& call, NodePtr inode, std::string name) {
  if (!name.starts_with(kPrefix)) co_await fail(error_for_unknown(name));
  name.erase(0, kPrefix.size());
  if (inode->is_root()) {
    if (auto value = get_of_mount(name)) co_return std::move(*value);
  }
  if (name == "name" || name == "path") co_return co_await get_name(call, inode, name == "path");
  const NodePtr node = co_await core_.znode(inode);
  if (name == "type") co_return inode->is_directory() ? "directory" : "file";
  if (name == "fence") {
    auto fence = fence_of(inode->role == Role::kZnode ? *node : *inode);
    if (!fence) co_await fail(ENODATA);
    co_return std::move(*fence);
  }
  co_return co_await get_of_znode(node, std::move(name));
}

Task<std::string> Attributes::get_name(Call& call, NodePtr inode, bool whole_path) {
  co_await core_.begin();
  co_await drafts_.save_all_of(call, inode);
  // A queue's consumer may have deleted the node already. Its maker is still told the name.
  NodePtr node;
  for (const Handle* handle : inode->handles) {
    if (handle->inode == inode) node = handle->node;
  }
  if (!node) node = co_await core_.znode(inode);
  if (node->stat.czxid == 0 && !node->is_live() && node == inode) co_await fail(ESTALE);
  const std::string path = node->path();
  co_return whole_path ? path : std::string(wire::name_of(path));
}

Task<std::string> Attributes::get_of_znode(NodePtr node, std::string name) {
  const Creation* plan = node->plan.get();
  if (name == "acl" || name == "aversion") {
    wire::AclList acl = plan != nullptr ? plan->acl : wire::AclList();
    if (plan == nullptr) acl = co_await core_.cache.acl(node);
    if (acl.empty()) co_await fail(EACCES);
    if (name == "acl") co_return wire::format_acl(acl);
  }
  if (name == "create_mode" && node->is_directory()) {
    const CreateMode mode = co_await get_create_mode(core_, node);
    co_return std::string(mode.text());
  }
  if (name == "ephemeral") {
    if (node->until_closed) co_return "open";
    co_return (plan != nullptr ? plan->ephemeral : node->stat.ephemeral_owner != 0) ? "1" : "0";
  }
  if (name == "container" && node->container) co_return "1";
  const int64_t ttl_ms = plan != nullptr ? plan->ttl_ms : node->ttl_ms;
  if (name == "ttl" && ttl_ms != 0) co_return std::to_string(ttl_ms);
  auto field = stat_field(node->stat, name);
  if (!field) co_await fail(ENODATA);
  if (!node->is_readable() && node->stat.czxid == 0 && !node->plan) co_await fail(EACCES);
  co_return std::move(*field);
}

Task<> Attributes::set(Call& call, NodePtr inode, std::string name, std::string value) {
  if (!name.starts_with(kPrefix)) co_await fail(EOPNOTSUPP);
  name.erase(0, kPrefix.size());
  if (name != "cas") value = std::string(wire::trim(value));
  if (name == "sync") {
    if (value != "1") co_await fail(EINVAL);
    co_await core_.begin();
    const auto synced = co_await core_.session.sync();
    co_await require(synced);
    co_await core_.cache.caught_up();
    core_.announcer.expire_deleted_names();
    co_return;
  }
  if (core_.settings.read_only) co_await fail(EROFS);
  if (stat_field(Stat(), name)) co_return;
  if (inode->role == Role::kLock || inode->role == Role::kEvents) co_await fail(EPERM);
  co_await fail(core_.committer.refusal());
  const NodePtr node = co_await core_.znode(inode);
  if (name == "acl") co_return co_await set_acl(call, node, value);
  if (name == "cas") co_return co_await compare_and_set(call, node, value);
  if (name == "type") co_return co_await set_type(call, node, value);
  if (name == "ephemeral") co_return co_await set_ephemeral(call, node, value);
  if (name == "sequential" || name == "container" || name == "ttl") {
    co_return co_await set_lifetime(call, node, name, value);
  }
  if (name != "create_mode") co_await fail(EINVAL);
  if (!node->is_directory()) co_await fail(ENOTDIR);
  const std::optional<CreateMode> mode = CreateMode::parse(value);
  if (!mode) co_await fail(EINVAL);
  co_await core_.cache.acl(node);
  if ((node->rights.mine & wire::perm::kCreate) == 0 || !node->is_readable()) co_await fail(EACCES);
  co_await set_create_mode(core_, call, node, *mode);
}

Task<> Attributes::set_acl(Call& call, NodePtr node, std::string text) {
  const auto acl = wire::parse_acl(text);
  if (!acl || is_masked(*acl)) co_await fail(EINVAL);
  if (node->plan) {
    Creation how = *node->plan;
    how.acl = *acl;
    const Result<void> tried =
        co_await attempt(core_.committer.rehearse(multi_of(how.request(node->path(), ""))));
    if (!tried && tried.error() != EEXIST)
      co_await fail(tried.error() == EACCES ? EINVAL : tried.error());
    if (node->plan) {
      node->plan->acl = *acl;
      node->plan->must_be_new = true;
      node->rights = core_.session.permissions().rights(*acl);
      co_return;
    }
  }
  co_await core_.cache.acl(node);
  node->temporary_since = {};
  co_await core_.committer.set_acl(call, node->path(), *acl, node->stat.aversion);
  co_await attempt(core_.cache.acl(node));
}

Task<> Attributes::set_type(Call& call, NodePtr node, std::string type) {
  if (type == "file" && !node->is_directory()) co_return;
  if (type != "directory") co_await fail(EINVAL);
  co_await drafts_.save_all_of(call, node);
  if (node->stat.cversion != 0 || node->is_top()) co_return;
  Multi pin;
  add_pin(pin, node->path());
  const MultiResult result = co_await core_.committer.commit(call, std::move(pin));
  co_await fail(result.error == Error::kNoChildrenForEphemerals ? EINVAL : errno_of(result.error));
  co_await attempt(core_.cache.freshen(node));
  // The kernel would take the name for a file until the replay. This has it look the path up anew
  // and repeat the call, which then finds nothing to do. A call on a descriptor is not repeated.
  if (!node->is_live() && node->handles.empty()) co_await fail(ESTALE);
}

Task<> Attributes::alter(Call& call, NodePtr node, std::function<void(Creation&)> change) {
  if (node->plan) {
    Creation how = *node->plan;
    change(how);
    if (how.ttl_ms != 0) {  // The server may not have them.
      const Result<void> tried =
          co_await attempt(core_.committer.rehearse(multi_of(how.request(node->path(), ""))));
      if (!tried && tried.error() != EEXIST) co_await fail(tried.error());
    }
  }
  if (node->plan && node->committing) co_await fail(EBUSY);
  if (node->plan) {
    change(*node->plan);
    node->plan->must_be_new = true;
    co_return;
  }
  CreateMode mode;
  if (node->is_directory()) mode = co_await get_create_mode(core_, node);
  co_await directories_.recreate(call, node, std::move(change));
  if (mode.is_default() || !node->is_live()) co_return;
  co_await core_.cache.freshen(node);
  co_await set_create_mode(core_, call, node, mode);
}

Task<> Attributes::set_ephemeral(Call& call, NodePtr node, std::string value) {
  const bool until_closed = value == "open";
  const bool ephemeral = until_closed || value == "1";
  if (!ephemeral && value != "0") co_await fail(EINVAL);
  if (node->is_directory()) co_return co_await fail(ephemeral ? EISDIR : 0);
  if (until_closed && std::ranges::all_of(node->handles, &Handle::released)) co_await fail(EBADF);
  const wire::SessionId owner = node->stat.ephemeral_owner;
  if (node->plan || owner != (ephemeral ? core_.session.id() : 0)) {
    std::function<void(Creation&)> change = [ephemeral](Creation& how) {
      how.ephemeral = ephemeral;
    };
    co_await alter(call, node, std::move(change));
  }
  node->until_closed = until_closed;
  for (Handle* handle : node->handles) handle->keeps_ephemeral = until_closed;
}

Task<> Attributes::set_lifetime(Call& call, NodePtr node, std::string name, std::string value) {
  const std::optional<bool> flag = parse_flag(value);
  std::function<void(Creation&)> change;
  if (name == "sequential") {
    if (!flag) co_await fail(EINVAL);
    if (!*flag && !node->plan) co_return;
    if (node->container) co_await fail(EINVAL);
    change = [flag](Creation& how) { how.sequential = *flag; };
  } else if (name == "container") {
    if (!flag) co_await fail(EINVAL);
    if (!node->is_directory()) co_await fail(ENOTDIR);
    // Keeping data in a directory takes a child for an instant, after which it would be swept.
    if (*flag && node->stat.data_length != 0) co_await fail(ENOTEMPTY);
    change = [flag](Creation& how) {
      how.container = *flag;
      how.ttl_ms = 0;
    };
  } else {
    const auto ttl_ms = wire::parse_number<int64_t>(value);
    const bool ephemeral = node->plan ? node->plan->ephemeral : node->stat.ephemeral_owner != 0;
    if (!ttl_ms || *ttl_ms <= 0 || ephemeral) co_await fail(EINVAL);
    change = [ttl_ms](Creation& how) {
      how.ttl_ms = *ttl_ms;
      how.container = false;
    };
  }
  co_await alter(call, node, std::move(change));
}

Task<> Attributes::compare_and_set(Call& call, NodePtr node, std::string value) {
  const size_t colon = value.find(':');
  const auto version = wire::parse_number<int32_t>(value.substr(0, colon));
  if (colon == std::string::npos || !version || *version == wire::kAnyVersion)
    co_await fail(EINVAL);
  if (node->plan) co_await fail(ENOENT);
  call.kernel_announces = false;
  const MultiResult result = co_await core_.committer.commit(
      call, write_request(*node, value.substr(colon + 1), *version));
  if (result.error == Error::kBadVersion) core_.cache.outdate(*node);
  co_await fail(errno_of(result.error));
}

}  // namespace qfs::vfs
