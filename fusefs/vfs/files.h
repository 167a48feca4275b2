#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "fusefs/vfs/drafts.h"

namespace qfs::vfs {

// Open files. Shells ignore an error from close(), so all that can be known fails at open or write.
class Files {
 public:
  Files(Core& core, Drafts& drafts) : core_(core), drafts_(drafts) {}

  Task<HandlePtr> open(Call& call, NodePtr inode, int flags);
  Task<HandlePtr> create(Call& call, NodePtr directory, std::string name, int flags, mode_t mode);
  Task<std::string> read(HandlePtr handle, size_t size, size_t offset, int flags);
  Task<> write(Call& call, HandlePtr handle, std::string data, size_t offset, int flags);
  Task<> truncate(HandlePtr handle, size_t size);
  Task<> truncate(Call& call, NodePtr inode, size_t size);
  Task<> flush(Call& call, HandlePtr handle);
  // Commits what remains, and deletes an ephemeral that was to last while it is open.
  Task<> close(HandlePtr handle);

  // Takes a snapshot of the present version.
  Task<> renew(HandlePtr handle);
  // POLLIN and its kin. `wake` is called once when they may have changed.
  unsigned poll(Handle& handle, unsigned wanted, std::function<void()> wake);
  // Whether the kernel's idea of the size may differ from what this handle reads.
  static bool is_contended(const Handle& handle);

  void spoil_all_drafts(int error);
  void wake_all_pollers();

  // Some programs save a file by taking it away and making a new one, which is not to widen its
  // ACL.
  void note_departure(pid_t by, std::string path, wire::AclList acl, bool renamed);

 private:
  struct Departure {
    pid_t by = 0;
    std::string path;
    wire::AclList acl;
    bool renamed = false;
    Clock::time_point when;
  };

  HandlePtr make_handle(const NodePtr& inode, const NodePtr& node, int flags);
  Task<HandlePtr> open_special(NodePtr inode, NodePtr directory, int flags);
  Task<Answer<Stat>> ask_for_quota(const std::string& path);
  Task<> check_writable(HandlePtr handle);
  const wire::AclList* acl_to_keep(const Call& call, const Node& node, int flags,
                                   const wire::AclList& inherited) const;
  Task<Creation> plan_file(Call& call, NodePtr node, int flags, mode_t mode);
  Task<> admit(HandlePtr handle, size_t size);
  Task<> follow_changes(HandlePtr handle, size_t offset);

  Core& core_;
  Drafts& drafts_;
  HookList<Handle> open_;
  Departure departure_;
};

}  // namespace qfs::vfs
