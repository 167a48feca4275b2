#include "fusefs/daemon/replayer.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstddef>

namespace qfs::daemon {

using Action = vfs::Replay::Action;

namespace {

struct Order {
  dev_t device = 0;
  Action action = Action::kVisit;
  bool is_directory = false;
  std::array<char, NAME_MAX + 1> name{};
  std::array<char, PATH_MAX> parent{};  // Below the mount point.
};

std::string path_in_mount(const vfs::Node& node) {
  return node.is_root() ? "" : path_in_mount(*node.parent) + '/' + node.file_name();
}

// Failures are of no concern: they mean that the kernel had nothing to tell anyone.
void perform(const Order& order, int parent) {
  const char* name = order.name.data();
  const std::array<timespec, 2> only_mtime{{{0, UTIME_OMIT}, {0, UTIME_NOW}}};
  switch (order.action) {
    case Action::kCreate:
    case Action::kDrop:  // An exclusive create makes the kernel look the name up anew.
      order.is_directory ? mkdirat(parent, name, 0777) : mknodat(parent, name, S_IFREG | 0666, 0);
      break;
    case Action::kWrite:
      if (const int file = openat(parent, name, O_WRONLY | O_NOFOLLOW); file >= 0) {
        futimens(file, only_mtime.data());
        close(file);
      }
      break;
    case Action::kModify: utimensat(parent, name, only_mtime.data(), AT_SYMLINK_NOFOLLOW); break;
    case Action::kDelete: unlinkat(parent, name, order.is_directory ? AT_REMOVEDIR : 0); break;
    case Action::kVisit: device_at(parent, name); break;
  }
}

[[noreturn]] void serve(int socket, const std::string& mountpoint) {
  prctl(PR_SET_NAME, "quorumfs-replay");
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) std::signal(signal, SIG_IGN);
  dup2(socket, STDIN_FILENO);
  closefrom(STDOUT_FILENO);
  if (chdir("/") != 0) _exit(1);
  for (Order order; recv(STDIN_FILENO, &order, sizeof order, 0) > 0;) {
    // Opened each time, so as not to keep the mount busy.
    const int parent = open((mountpoint + order.parent.data()).c_str(), O_PATH | O_DIRECTORY);
    // Once the mount is gone or covered, the same path leads to somebody's real files.
    if (parent >= 0 && order.device != 0 && device_at(parent, "") == order.device)
      perform(order, parent);
    if (parent >= 0) close(parent);
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace

dev_t device_at(int directory, const char* path) {
  struct statx info{};
  if (statx(directory, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &info) != 0) return 0;
  return makedev(info.stx_dev_major, info.stx_dev_minor);
}

Replayer::Replayer(const std::string& mountpoint) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) return;
  pid_ = fork();
  if (pid_ == 0) serve(sockets[1], mountpoint);
  close(sockets[1]);
  socket_ = sockets[0];
}

Replayer::~Replayer() {
  close(socket_);
  if (pid_ > 0) waitpid(pid_, nullptr, 0);
}

void Replayer::start(const vfs::Replay& replay, dev_t device) const {
  const std::string parent = path_in_mount(*replay.parent);
  Order order{parent.size() < PATH_MAX ? device : 0, replay.action, replay.node->is_directory()};
  replay.file_name().copy(order.name.data(), NAME_MAX);
  const size_t length = parent.copy(order.parent.data(), PATH_MAX - 1);
  send(socket_, &order, offsetof(Order, parent) + length + 1, MSG_NOSIGNAL);
}

Replayer::Status Replayer::status() const {
  char byte = 0;
  const ssize_t size = recv(socket_, &byte, 1, MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return Status::kBusy;
  return size > 0 ? Status::kDone : Status::kDead;
}

}  // namespace qfs::daemon
