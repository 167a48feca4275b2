#include "fusefs/daemon/mount.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <cerrno>
#include <cstring>

#include "fusefs/daemon/operations.h"
#include "protocol/client/io.h"
#include "protocol/wire/poll_budget.h"

namespace qfs::daemon {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using vfs::Clock;
using Status = std::expected<void, std::string>;

class Mount {
 public:
  Mount(const Options& options, Replayer& replayer)
      : options_(options),
        replayer_(replayer),
        client_(loop_, options.client),
        operations_(options, client_, replayer) {}
  ~Mount() {
    if (session_ != nullptr) fuse_session_destroy(session_);
    free(buffer_.mem);
  }

  Status run(const std::function<void()>& on_ready);

 private:
  Status make_session();
  Status connect();
  Status mount();
  void unmount();
  bool run_until(const std::function<bool()>& done, Clock::duration limit);
  void await_requests();
  void serve();
  bool work();
  bool serve_request();
  void on_replayed();
  void tick();

  const Options& options_;
  Replayer& replayer_;
  asio::io_context loop_{1};
  asio::signal_set signals_{loop_, SIGINT, SIGTERM, SIGHUP};
  asio::posix::stream_descriptor device_{loop_};
  client::Timer ticker_{loop_};
  client::Client client_;
  Operations operations_;
  std::optional<client::ReadWatch> replay_watch_;
  fuse_session* session_ = nullptr;
  fuse_buf buffer_{};
  bool stopping_ = false;
  PollBudget poll_budget_;
  unsigned attempts_ = 0;
  Status status_;
};

Status Mount::run(const std::function<void()>& on_ready) {
  signals_.async_wait(
      [this](const boost::system::error_code& error, int) { stopping_ = stopping_ || !error; });
  tick();
  status_ =
      make_session().and_then([this] { return connect(); }).and_then([this] { return mount(); });
  if (status_) {
    while (!stopping_ && !operations_.is_initialised()) loop_.run_one();
    if (!stopping_) on_ready();
    serve();
    unmount();
    // Only a session that is closed frees its locks and ephemerals at once.
    run_until([this] { return client_.state() != client::State::kDisconnected; }, 2s);
  }
  bool closed = false;
  client_.close([&] { closed = true; });
  run_until([&] { return closed; }, 2s);
  return status_;
}

bool Mount::run_until(const std::function<bool()>& done, Clock::duration limit) {
  const Clock::time_point deadline = Clock::now() + limit;
  while (!done() && Clock::now() < deadline) loop_.run_one_until(deadline);
  return done();
}

Status Mount::make_session() {
  char* joined = nullptr;
  fuse_opt_add_opt(&joined, "subtype=quorumfs");
  fuse_opt_add_opt_escaped(&joined, ("fsname=" + options_.servers).c_str());
  for (const std::string& option : options_.for_libfuse)
    fuse_opt_add_opt_escaped(&joined, option.c_str());
  fuse_args arguments = FUSE_ARGS_INIT(0, nullptr);
  for (const char* argument : {"quorumfs", "-o", static_cast<const char*>(joined)})
    fuse_opt_add_arg(&arguments, argument);
  session_ =
      fuse_session_new(&arguments, &Operations::table(), sizeof(fuse_lowlevel_ops), &operations_);
  fuse_opt_free_args(&arguments);
  free(joined);
  if (session_ == nullptr) return std::unexpected<std::string>("bad options; see --help");
  return {};
}

Status Mount::connect() {
  const vfs::Task<> starting = operations_.vfs().start();
  run_until([&] { return stopping_ || !starting.running(); },
            std::max<Clock::duration>(options_.settings.timeout, 2s));
  if (stopping_) return std::unexpected<std::string>("stopped before any server answered");
  if (!starting.running() && starting.progress().error == 0) return {};
  if (starting.running() || client_.state() == client::State::kAuthFailed) {
    const std::string& why = client_.last_failure();
    return std::unexpected(
        fmt::format("cannot connect to {}: {}", options_.servers, why.empty() ? "no answer" : why));
  }
  const int error = starting.progress().error;
  return std::unexpected(fmt::format("cannot mount the znode {}: {}", options_.settings.root,
                                     error == ENOENT ? "it does not exist" : std::strerror(error)));
}

Status Mount::mount() {
  if (fuse_session_mount(session_, options_.mountpoint.c_str()) != 0) {
    return std::unexpected("cannot mount on " + options_.mountpoint);
  }
  operations_.mounted(session_, device_at(AT_FDCWD, options_.mountpoint.c_str()));
  device_.assign(fuse_session_fd(session_));
  device_.non_blocking(true);
  await_requests();
  replay_watch_.emplace(loop_, replayer_.descriptor(), [this] { on_replayed(); });
  return {};
}

void Mount::unmount() {
  device_.release();
  replay_watch_.reset();
  vfs::Vfs& vfs = operations_.vfs();
  const vfs::Task<> saving = vfs.drafts.earlier_saves_ended();
  run_until([&] { return !saving.running(); }, 5s);
  vfs.files.spoil_all_drafts(ENOTCONN);
  operations_.requests().fail_all(ENOTCONN);
  operations_.unmounted();
  fuse_session_unmount(session_);
}

void Mount::await_requests() {
  device_.async_wait(asio::posix::stream_descriptor::wait_read,
                     [this](const boost::system::error_code& error) {
                       if (error || stopping_) return;
                       serve_request();
                       await_requests();
                     });
}

// One system call is several requests in a row, with the server's replies between them. Sleeping
// for each would cost about as much as serving it.
void Mount::serve() {
  while (!stopping_) {
    const bool has_worked = work() || poll_budget_.poll([this] { return work(); });
    if (!has_worked && !stopping_) loop_.run_one();
  }
}

bool Mount::work() {
  constexpr unsigned kMaxInARow = 8;  // The client needs its turn.
  const bool awaits_server = operations_.vfs().core.session.stalled_since().has_value();
  if ((awaits_server || ++attempts_ % kMaxInARow == 0) && loop_.poll_one() > 0) return true;
  return serve_request();
}

bool Mount::serve_request() {
  if (stopping_) return false;
  const int size = fuse_session_receive_buf(session_, &buffer_);
  if (size == -EAGAIN || size == -EINTR) return false;
  if (size <= 0) {
    if (size < 0)
      status_ = std::unexpected(fmt::format("cannot read /dev/fuse: {}", std::strerror(-size)));
    stopping_ = true;
    return false;
  }
  vfs::Core& core = operations_.vfs().core;
  core.inodes.retry_invalidations();
  fuse_session_process_buf(session_, &buffer_);
  vfs::run_woken();
  if (operations_.requests().has_new_interrupt()) operations_.requests().check();
  core.cache.trim();
  return true;
}

void Mount::on_replayed() {
  const Replayer::Status status = replayer_.status();
  if (status == Replayer::Status::kDone) operations_.vfs().core.announcer.replayed();
  if (status != Replayer::Status::kDead) return;
  // Without it, watchers would silently stop hearing of changes.
  status_ = std::unexpected<std::string>("the replay process has died");
  stopping_ = true;
  replay_watch_.reset();
}

void Mount::tick() {
  operations_.vfs().tick();
  vfs::run_woken();
  operations_.requests().check();
  ticker_.set(Clock::now() + vfs::Vfs::kTickInterval, [this] { tick(); });
}

}  // namespace

Status serve_mount(const Options& options, const std::function<void()>& on_ready) {
  Replayer replayer(options.mountpoint);
  if (replayer.pid() < 0)
    return std::unexpected(fmt::format("cannot fork: {}", std::strerror(errno)));
  return Mount(options, replayer).run(on_ready);
}

}  // namespace qfs::daemon
