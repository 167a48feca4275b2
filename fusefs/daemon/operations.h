#pragma once

#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "fusefs/daemon/libfuse.h"
#include "fusefs/daemon/options.h"
#include "fusefs/daemon/replayer.h"
#include "fusefs/daemon/requests.h"
#include "fusefs/vfs/vfs.h"

namespace qfs::daemon {

// FUSE's requests, put to the Vfs; and the Vfs's wishes, put to the kernel.
class Operations : public vfs::Kernel {
 public:
  Operations(const Options& options, client::Client& client, Replayer& replayer);

  // Its functions take this object for the session's user data.
  static const fuse_lowlevel_ops& table();
  void mounted(fuse_session* session, dev_t device);
  void unmounted() { session_ = nullptr; }
  bool is_initialised() const { return initialised_; }
  vfs::Vfs& vfs() { return vfs_; }
  Requests& requests() { return requests_; }

  bool invalidate_attributes(vfs::InodeId id) override;
  void prune(vfs::InodeId id) override;
  void expire_names() override;
  void replay(const vfs::Replay& replay) override;
  dev_t device() const override { return device_; }

 private:
  template <class T = void>
  using Task = vfs::Task<T>;
  using NodePtr = vfs::NodePtr;
  using HandlePtr = vfs::HandlePtr;

  static Operations& of(fuse_req_t fuse);
  static void add_name_operations(fuse_lowlevel_ops& table);
  static void add_file_operations(fuse_lowlevel_ops& table);
  static void add_other_operations(fuse_lowlevel_ops& table);

  // Runs `method` for a call that names an inode, if the caller is let in.
  template <class Method, class... Arguments>
  static void by_inode(fuse_req_t fuse, fuse_ino_t inode, Method method, Arguments... arguments);
  // And for a call on an open file, which anyone may use who has been handed it.
  template <class Method, class... Arguments>
  static void by_handle(fuse_req_t fuse, const fuse_file_info* file, Patience patience,
                        Method method, Arguments... arguments);

  bool admits(fuse_req_t fuse) const;
  fuse_entry_param to_entry(const vfs::Description& description) const;
  void reply_entry(fuse_req_t fuse, const vfs::Description& description);
  void reply_attributes(fuse_req_t fuse, const vfs::Description& description) const;
  fuse_file_info keep(const HandlePtr& handle);
  HandlePtr handle_of(const fuse_file_info* file) const;

  Task<> lookup(Request& request, NodePtr directory, std::string name);
  Task<> getattr(Request& request, NodePtr inode, HandlePtr handle);
  Task<> setattr(Request& request, NodePtr inode, HandlePtr handle, struct stat wanted, int which);
  Task<> access(Request& request, NodePtr inode, int mask);
  Task<> mknod(Request& request, NodePtr directory, std::string name, mode_t mode);
  Task<> mkdir(Request& request, NodePtr directory, std::string name, mode_t mode);
  Task<> unlink(Request& request, NodePtr directory, std::string name);
  Task<> rmdir(Request& request, NodePtr directory, std::string name);
  Task<> rename(Request& request, NodePtr from, std::string from_name, fuse_ino_t to,
                std::string to_name, unsigned flags);
  Task<> opendir(Request& request, NodePtr directory);
  Task<> readdir(Request& request, NodePtr directory, uint64_t id, size_t size, off_t offset);
  Task<> open(Request& request, NodePtr inode, int flags);
  Task<> create(Request& request, NodePtr directory, std::string name, int flags, mode_t mode);
  Task<> read(Request& request, HandlePtr handle, size_t size, off_t offset, int flags);
  Task<> write(Request& request, HandlePtr handle, std::string data, off_t offset, int flags);
  Task<> flush(Request& request, HandlePtr handle);
  Task<> fsync(Request& request, HandlePtr handle);
  Task<> flock(Request& request, HandlePtr handle, int operation);
  Task<> getxattr(Request& request, NodePtr inode, std::string name, size_t size);
  Task<> setxattr(Request& request, NodePtr inode, std::string name, std::string value);
  Task<> listxattr(Request& request, NodePtr inode, size_t size);
  void poll(fuse_req_t fuse, const fuse_file_info& file, fuse_pollhandle* waiter);

  // The replayer's requests, in operations_replay.cpp. Each is false for any other caller.
  bool is_replay(fuse_req_t fuse) const;
  bool replay_lookup(fuse_req_t fuse, fuse_ino_t parent, std::string_view name);
  bool replay_make(fuse_req_t fuse);
  bool replay_attributes(fuse_req_t fuse, fuse_ino_t inode);
  bool replay_open(fuse_req_t fuse);
  bool replay_remove(fuse_req_t fuse);
  void reply_replayed(fuse_req_t fuse, const NodePtr& node, bool is_in_place);

  const Options& options_;
  Replayer& replayer_;
  uid_t mounter_;
  uid_t uid_;
  gid_t gid_;
  fuse_session* session_ = nullptr;
  dev_t device_ = 0;
  bool initialised_ = false;
  bool replay_has_made_ = false;
  vfs::Vfs vfs_;
  uint64_t last_id_ = 0;  // The replayer's files have none.
  std::unordered_map<uint64_t, HandlePtr> handles_;
  std::unordered_map<uint64_t, std::unique_ptr<vfs::Cursor>> cursors_;
  Requests requests_;
};

}  // namespace qfs::daemon
