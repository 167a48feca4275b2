#include "quorum/ctl/guard.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

#include "protocol/wire/text.h"
#include "quorum/ctl/output.h"
#include "quorum/ctl/signals.h"

namespace qfs::ctl {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// From SIGTERM to SIGKILL, when no lease makes it shorter.
constexpr auto kGrace = 5s;
constexpr int kSignalStatusBase = 128;
constexpr size_t kMaxOrderSize = size_t{64} << 10;

// One packet to the guard. A variable's text follows it.
struct Order {
  enum class Kind : int { kVariable, kStart, kRenew, kSignal };
  Kind kind;
  int signal = 0;
  Guard::Lease lease;
};

// It never blocks: a guard that does not read is one that has stopped renewing.
void send_order(int channel, const Order& order, std::string_view text = {}) {
  std::string packet(reinterpret_cast<const char*>(&order), sizeof order);
  packet += text.substr(0, kMaxOrderSize - sizeof order);
  send(channel, packet.data(), packet.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

// As a subreaper this process adopts orphans, so a daemon that the command starts is found too.
void signal_descendants(int number) {
  std::multimap<pid_t, pid_t> children;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", ignored)) {
    const auto process = wire::parse_number<pid_t>(entry.path().filename().native());
    if (!process) continue;
    std::string stat;
    std::getline(std::ifstream(entry.path() / "stat"), stat, '\0');
    char state = 0;
    pid_t parent = 0;
    if (std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> parent) {
      children.emplace(parent, *process);
    }
  }
  for (std::vector<pid_t> parents{getpid()}; !parents.empty();) {
    const pid_t parent = parents.back();
    parents.pop_back();
    while (auto child = children.extract(parent)) {
      kill(child.mapped(), number);
      parents.push_back(child.mapped());
    }
  }
}

void kill_descendants() {
  for (;;) {
    signal_descendants(SIGKILL);
    pid_t reaped = 0;
    do {
      reaped = waitpid(-1, nullptr, WNOHANG);
    } while (reaped > 0);
    if (reaped < 0) return;
    std::this_thread::sleep_for(2ms);
  }
}

[[noreturn]] void execute(std::vector<std::string> command, const sigset_t& mask, pid_t guard) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != guard) _exit(EXIT_FAILURE);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words[0], words.data());
  const int error = errno;
  complain(fmt::format("{}: {}", command[0], std::strerror(error)));
  _exit(error == ENOENT ? 127 : 126);
}

// The guard's side.
class Warden {
 public:
  Warden(int channel, const std::vector<std::string>& command, const sigset_t& mask)
      : channel_(channel), command_(command), mask_(mask) {}

  Guard::Ending run() {
    while (child_ == 0 && !orphaned_) take_order(0);
    while (child_ > 0 && reap()) {
      const auto now = Clock::now();
      if (!stopping_ && (has_exited_ || orphaned_ || now >= lease_.terminate_at)) begin_stop(now);
      if (now >= lease_.kill_at) {
        kill_descendants();
        break;
      }
      wait_until(stopping_ ? lease_.kill_at : lease_.terminate_at);
    }
    return ending_;
  }

 private:
  void take_order(int flags) {
    std::string packet(kMaxOrderSize, '\0');
    const ssize_t size = recv(channel_, packet.data(), packet.size(), flags);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    Order order{};
    if (size < static_cast<ssize_t>(sizeof order)) {
      orphaned_ = true;
      return;
    }
    std::memcpy(&order, packet.data(), sizeof order);
    switch (order.kind) {
      case Order::Kind::kVariable: putenv(strdup(&packet[sizeof order])); break;
      case Order::Kind::kStart: start(order.lease); break;
      case Order::Kind::kRenew:
        if (stopping_) order.lease.kill_at = std::min(order.lease.kill_at, lease_.kill_at);
        lease_ = order.lease;
        break;
      case Order::Kind::kSignal:
        if (child_ > 0 && !has_exited_) kill(child_, order.signal);
        break;
    }
  }

  void start(Guard::Lease lease) {
    lease_ = lease;
    if (Clock::now() >= lease.terminate_at) {
      ending_.was_stopped = orphaned_ = true;
      return;
    }
    const pid_t guard = getpid();
    child_ = fork();
    if (child_ == 0) execute(command_, mask_, guard);
    if (child_ < 0) complain(fmt::format("{}: {}", command_[0], std::strerror(errno)));
    // The command keeps the terminal's process group. What stops or kills that must spare the
    // guard. A parent elsewhere in the session would not do: if the group is otherwise orphaned and
    // has a stopped member, the kernel would send it SIGHUP when the command ends.
    setsid();
  }

  void begin_stop(Clock::time_point now) {
    stopping_ = true;
    ending_.was_stopped = !has_exited_;
    lease_.kill_at = std::min(lease_.kill_at, now + kGrace);
    signal_descendants(SIGTERM);
  }

  // Whether any process is left.
  bool reap() {
    for (;;) {
      int status = 0;
      const pid_t process = waitpid(-1, &status, WNOHANG);
      if (process <= 0) return process == 0;
      if (process != child_) continue;
      has_exited_ = true;
      ending_.status =
          WIFEXITED(status) ? WEXITSTATUS(status) : kSignalStatusBase + WTERMSIG(status);
    }
  }

  void wait_until(Clock::time_point deadline) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    std::array<pollfd, 2> sources{
        {{signals_.descriptor(), POLLIN}, {orphaned_ ? -1 : channel_, POLLIN}}};
    poll(sources.data(), sources.size(),
         static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX)));
    signals_.take();
    if (sources[1].revents != 0) take_order(MSG_DONTWAIT);
  }

  int channel_;
  const std::vector<std::string>& command_;
  const sigset_t& mask_;
  Signals signals_{SIGCHLD};
  Guard::Lease lease_;
  Guard::Ending ending_{kSignalStatusBase + SIGKILL};
  pid_t child_ = 0;
  bool has_exited_ = false;
  bool orphaned_ = false;
  bool stopping_ = false;
};

}  // namespace

Guard::Guard(const std::vector<std::string>& command, const sigset_t& mask) {
  std::array<int, 2> ends{};
  QFS_CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0);
  std::signal(SIGCHLD, SIG_DFL);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  process_ = fork();
  QFS_CHECK(process_ >= 0);
  channel_ = ends[process_ == 0 ? 1 : 0];
  close(ends[process_ == 0 ? 0 : 1]);
  if (process_ != 0) return;

  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Under another name it outlives a `killall quorumctl`.
  prctl(PR_SET_NAME, "quorum-guard");
  const Ending ending = Warden(channel_, command, mask).run();
  send(channel_, &ending, sizeof ending, MSG_NOSIGNAL);
  _exit(EXIT_SUCCESS);
}

Guard::~Guard() {
  close(channel_);
  waitpid(process_, nullptr, 0);
}

void Guard::start(Lease lease, const std::vector<std::string>& variables) {
  for (const std::string& variable : variables)
    send_order(channel_, {Order::Kind::kVariable}, variable);
  send_order(channel_, {Order::Kind::kStart, 0, lease});
}

void Guard::renew(Lease lease) { send_order(channel_, {Order::Kind::kRenew, 0, lease}); }

void Guard::signal(int number) { send_order(channel_, {Order::Kind::kSignal, number}); }

std::optional<Guard::Ending> Guard::ending() {
  Ending ending;
  ssize_t size = recv(channel_, &ending, sizeof ending, MSG_DONTWAIT);
  // If the guard left an order unread, that is reported first, and once.
  if (size < 0 && errno == ECONNRESET) size = recv(channel_, &ending, sizeof ending, MSG_DONTWAIT);
  if (size == sizeof ending) return ending;
  if (size < 0 && errno == EAGAIN) return std::nullopt;
  // The guard was killed, and the command's processes have fallen to us.
  kill_descendants();
  return Ending{kSignalStatusBase + SIGKILL};
}

}  // namespace qfs::ctl
