#include "quorum/server/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <optional>

#include "protocol/wire/check.h"

namespace qfs::server {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

constexpr size_t kReadBufferBytes = size_t{1} << 20;
constexpr size_t kSocketsPerTurn = 512;
constexpr size_t kClientBytesPerTurn = size_t{2} << 20;
constexpr size_t kLargestShare = size_t{128} << 10;

}  // namespace

Mailbox::Mailbox() : bell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) { QFS_CHECK(bell_); }

void Mailbox::post(Task task) {
  std::unique_lock lock(mutex_);
  tasks_.push_back(std::move(task));
  const bool is_first = tasks_.size() == 1;
  lock.unlock();
  if (is_first) eventfd_write(bell_.get(), 1);
}

struct Loop::Asio {
  asio::io_context context{1};
  asio::posix::stream_descriptor sockets{context, epoll_create1(EPOLL_CLOEXEC)};
  asio::steady_timer timer{context};
  std::optional<asio::signal_set> signals;
  bool awaits_sockets = false;
  bool awaits_timer = false;
};

Loop::Loop()
    : asio_(std::make_unique<Asio>()),
      read_buffer_(std::make_unique_for_overwrite<char[]>(kReadBufferBytes)),
      scratch_{.received = {read_buffer_.get(), kReadBufferBytes}} {
  // Edge-triggered, so each ring wakes the loop once and the bell need never be read.
  epoll_event event{EPOLLIN | EPOLLET, {.fd = -1}};
  QFS_CHECK(
      epoll_ctl(asio_->sockets.native_handle(), EPOLL_CTL_ADD, mailbox_->bell_.get(), &event) == 0);
}

Loop::~Loop() = default;

asio::io_context& Loop::context() { return asio_->context; }

bool Loop::watch(int descriptor, Watcher& watcher, uint32_t epoll_events) {
  watchers_.resize(std::max<size_t>(watchers_.size(), descriptor + 1));
  watchers_[descriptor] = &watcher;
  epoll_event event{epoll_events, {.fd = descriptor}};
  return epoll_ctl(asio_->sockets.native_handle(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void Loop::change(int descriptor, uint32_t epoll_events) {
  epoll_event event{epoll_events, {.fd = descriptor}};
  epoll_ctl(asio_->sockets.native_handle(), EPOLL_CTL_MOD, descriptor, &event);
}

void Loop::forget(int descriptor) { watchers_[descriptor] = nullptr; }

void Loop::on_stop_signal(Task task) {
  asio_->signals.emplace(asio_->context, SIGTERM, SIGINT);
  asio_->signals->async_wait([task = std::move(task)](ErrorCode error, int) {
    if (!error) task();
  });
}

void Loop::run(std::chrono::milliseconds period, const Task& tick, const Task& end_turn) {
  Asio& io = *asio_;
  for (;;) {
    serve_sockets();
    serve_mailbox();
    if (!std::exchange(io.awaits_timer, true)) {
      const auto now = Clock::now();
      const auto next = io.timer.expiry() + period;
      io.timer.expires_at(next > now ? next : now + period);
      io.timer.async_wait([&io](ErrorCode) { io.awaits_timer = false; });
      tick();
    }
    end_turn();
    if (stopped_) return;
    if (!std::exchange(io.awaits_sockets, true)) {
      io.sockets.async_wait(asio::posix::descriptor_base::wait_read,
                            [&io](ErrorCode) { io.awaits_sockets = false; });
    }
    io.context.run_one();
  }
}

void Loop::serve_sockets() {
  std::array<epoll_event, kSocketsPerTurn> events;
  const int count = epoll_wait(asio_->sockets.native_handle(), events.data(), events.size(), 0);
  if (count <= 0) return;
  handshakes_ = 0;
  fair_share_ = std::min(kClientBytesPerTurn / count, kLargestShare);
  for (const epoll_event& event : std::span(events).first(count)) {
    Watcher* watcher = event.data.fd < 0 ? nullptr : watchers_[event.data.fd];
    if (watcher != nullptr) watcher->on_ready(event.events);
  }
}

void Loop::serve_mailbox() {
  {
    const std::lock_guard lock(mailbox_->mutex_);
    tasks_.swap(mailbox_->tasks_);
  }
  for (const Task& task : tasks_) task();
  tasks_.clear();
}

}  // namespace qfs::server
