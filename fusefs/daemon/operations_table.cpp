// libfuse's callbacks. Each copies its arguments, which do not outlive it, and starts a coroutine.

#include <sys/statvfs.h>

#include <cerrno>

#include "fusefs/daemon/operations.h"

namespace qfs::daemon {

using Self = Operations;
using File = fuse_file_info;
using std::string;

Operations& Operations::of(fuse_req_t fuse) { return *static_cast<Self*>(fuse_req_userdata(fuse)); }

template <class Method, class... Arguments>
void Operations::by_inode(fuse_req_t fuse, fuse_ino_t inode, Method method,
                          Arguments... arguments) {
  Self& self = of(fuse);
  if (!self.admits(fuse)) return void(fuse_reply_err(fuse, EACCES));
  Request& request = self.requests_.add(fuse, inode, Patience::kNormal);
  self.requests_.run(
      request, (self.*method)(request, self.vfs_.core.inodes.at(inode), std::move(arguments)...));
}

template <class Method, class... Arguments>
void Operations::by_handle(fuse_req_t fuse, const File* file, Patience patience, Method method,
                           Arguments... arguments) {
  Self& self = of(fuse);
  HandlePtr handle = self.handle_of(file);
  if (!handle) return void(fuse_reply_err(fuse, 0));  // It is the replayer's.
  Request& request =
      self.requests_.add(fuse, handle->inode->id, handle->stream ? Patience::kStream : patience);
  self.requests_.run(request, (self.*method)(request, std::move(handle), std::move(arguments)...));
}

void Operations::add_name_operations(fuse_lowlevel_ops& table) {
  table.lookup = [](fuse_req_t fuse, fuse_ino_t parent, const char* name) {
    if (!of(fuse).replay_lookup(fuse, parent, name))
      by_inode(fuse, parent, &Self::lookup, string(name));
  };
  table.forget = [](fuse_req_t fuse, fuse_ino_t inode, uint64_t lookups) {
    of(fuse).vfs_.forget(inode, lookups);
    fuse_reply_none(fuse);
  };
  table.mknod = [](fuse_req_t fuse, fuse_ino_t parent, const char* name, mode_t mode, dev_t) {
    if (!of(fuse).replay_make(fuse)) by_inode(fuse, parent, &Self::mknod, string(name), mode);
  };
  table.mkdir = [](fuse_req_t fuse, fuse_ino_t parent, const char* name, mode_t mode) {
    if (!of(fuse).replay_make(fuse)) by_inode(fuse, parent, &Self::mkdir, string(name), mode);
  };
  table.unlink = [](fuse_req_t fuse, fuse_ino_t parent, const char* name) {
    if (!of(fuse).replay_remove(fuse)) by_inode(fuse, parent, &Self::unlink, string(name));
  };
  table.rmdir = [](fuse_req_t fuse, fuse_ino_t parent, const char* name) {
    if (!of(fuse).replay_remove(fuse)) by_inode(fuse, parent, &Self::rmdir, string(name));
  };
  table.rename = [](fuse_req_t fuse, fuse_ino_t from, const char* from_name, fuse_ino_t to,
                    const char* to_name, unsigned flags) {
    by_inode(fuse, from, &Self::rename, string(from_name), to, string(to_name), flags);
  };
  table.symlink = [](fuse_req_t fuse, const char*, fuse_ino_t, const char*) {
    fuse_reply_err(fuse, EPERM);
  };
  table.link = [](fuse_req_t fuse, fuse_ino_t, fuse_ino_t, const char*) {
    fuse_reply_err(fuse, EPERM);
  };
  table.opendir = [](fuse_req_t fuse, fuse_ino_t inode, File*) {
    by_inode(fuse, inode, &Self::opendir);
  };
  table.readdirplus = [](fuse_req_t fuse, fuse_ino_t inode, size_t size, off_t offset, File* file) {
    by_inode(fuse, inode, &Self::readdir, file->fh, size, offset);
  };
  table.releasedir = [](fuse_req_t fuse, fuse_ino_t, File* file) {
    of(fuse).cursors_.erase(file->fh);
    fuse_reply_err(fuse, 0);
  };
}

void Operations::add_file_operations(fuse_lowlevel_ops& table) {
  table.open = [](fuse_req_t fuse, fuse_ino_t inode, File* file) {
    if (!of(fuse).replay_open(fuse)) by_inode(fuse, inode, &Self::open, file->flags);
  };
  table.create = [](fuse_req_t fuse, fuse_ino_t parent, const char* name, mode_t mode, File* file) {
    by_inode(fuse, parent, &Self::create, string(name), file->flags, mode);
  };
  table.read = [](fuse_req_t fuse, fuse_ino_t, size_t size, off_t offset, File* file) {
    by_handle(fuse, file, Patience::kNormal, &Self::read, size, offset, file->flags);
  };
  table.write = [](fuse_req_t fuse, fuse_ino_t, const char* data, size_t size, off_t offset,
                   File* file) {
    by_handle(fuse, file, Patience::kNormal, &Self::write, string(data, size), offset, file->flags);
  };
  table.flush = [](fuse_req_t fuse, fuse_ino_t, File* file) {
    by_handle(fuse, file, Patience::kClose, &Self::flush);
  };
  table.fsync = [](fuse_req_t fuse, fuse_ino_t, int, File* file) {
    by_handle(fuse, file, Patience::kNormal, &Self::fsync);
  };
  table.flock = [](fuse_req_t fuse, fuse_ino_t, File* file, int operation) {
    by_handle(fuse, file, Patience::kLock, &Self::flock, operation);
  };
  table.release = [](fuse_req_t fuse, fuse_ino_t, File* file) {
    Self& self = of(fuse);
    if (auto kept = self.handles_.extract(file->fh)) self.vfs_.release(kept.mapped());
    fuse_reply_err(fuse, 0);
  };
  table.poll = [](fuse_req_t fuse, fuse_ino_t, File* file, fuse_pollhandle* waiter) {
    of(fuse).poll(fuse, *file, waiter);
  };
  // Left out, these two would have the kernel grant locks that exclude nobody on other hosts.
  table.getlk = [](fuse_req_t fuse, fuse_ino_t, File*, struct flock*) {
    fuse_reply_err(fuse, ENOLCK);
  };
  table.setlk = [](fuse_req_t fuse, fuse_ino_t, File*, struct flock* lock, int) {
    fuse_reply_err(fuse, lock->l_type == F_UNLCK ? 0 : ENOLCK);
  };
  // The kernel copies by itself, up to the size that it knows. EINVAL has programs read instead.
  table.copy_file_range = [](fuse_req_t fuse, fuse_ino_t, off_t, File* source, fuse_ino_t, off_t,
                             File*, size_t, int) {
    fuse_reply_err(fuse,
                   vfs::Files::is_contended(*of(fuse).handle_of(source)) ? EINVAL : EOPNOTSUPP);
  };
}

void Operations::add_other_operations(fuse_lowlevel_ops& table) {
  table.init = [](void* self, fuse_conn_info* connection) {
    connection->want &= ~(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA |
                          FUSE_CAP_ASYNC_DIO | FUSE_CAP_SPLICE_READ);
    connection->max_background = 1024;  // RELEASE must not be overtaken by a later call.
    connection->time_gran = 1'000'000;
    static_cast<Self*>(self)->initialised_ = true;
  };
  table.getattr = [](fuse_req_t fuse, fuse_ino_t inode, File* file) {
    Self& self = of(fuse);
    if (!self.replay_attributes(fuse, inode))
      by_inode(fuse, inode, &Self::getattr, self.handle_of(file));
  };
  table.setattr = [](fuse_req_t fuse, fuse_ino_t inode, struct stat* wanted, int which,
                     File* file) {
    Self& self = of(fuse);
    if (self.replay_attributes(fuse, inode)) return;
    by_inode(fuse, inode, &Self::setattr, self.handle_of(file), *wanted, which);
  };
  table.access = [](fuse_req_t fuse, fuse_ino_t inode, int mask) {
    by_inode(fuse, inode, &Self::access, mask);
  };
  table.getxattr = [](fuse_req_t fuse, fuse_ino_t inode, const char* name, size_t size) {
    by_inode(fuse, inode, &Self::getxattr, string(name), size);
  };
  table.setxattr = [](fuse_req_t fuse, fuse_ino_t inode, const char* name, const char* value,
                      size_t size, int) {
    by_inode(fuse, inode, &Self::setxattr, string(name), string(value, size));
  };
  table.listxattr = [](fuse_req_t fuse, fuse_ino_t inode, size_t size) {
    by_inode(fuse, inode, &Self::listxattr, size);
  };
  table.removexattr = [](fuse_req_t fuse, fuse_ino_t, const char* name) {
    fuse_reply_err(fuse, of(fuse).vfs_.attributes.remove(name));
  };
  // An ensemble tells no capacity. df hides a file system of size zero, and programs avoid a full
  // one.
  table.statfs = [](fuse_req_t fuse, fuse_ino_t) {
    struct statvfs nominal{};
    nominal.f_bsize = nominal.f_frsize = 4096;
    nominal.f_blocks = nominal.f_bfree = nominal.f_bavail = 1 << 20;
    nominal.f_namemax = vfs::kMaxFileName;
    fuse_reply_statfs(fuse, &nominal);
  };
}

const fuse_lowlevel_ops& Operations::table() {
  static fuse_lowlevel_ops table{};
  add_name_operations(table);
  add_file_operations(table);
  add_other_operations(table);
  return table;
}

}  // namespace qfs::daemon
