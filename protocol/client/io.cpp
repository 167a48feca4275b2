#include "protocol/client/io.h"

#include <fcntl.h>

#include <algorithm>
#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <optional>
#include <vector>

namespace qfs::client {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

void post(asio::io_context& loop, std::function<void()> task) { asio::post(loop, std::move(task)); }

Loop::Loop() : context_(std::make_unique<asio::io_context>(1)) {}
Loop::~Loop() = default;

bool Loop::run_until(const std::function<bool()>& finished, Clock::time_point deadline) {
  const auto keep_running = asio::make_work_guard(*context_);
  context_->restart();
  while (!finished()) {
    if (context_->run_one_until(deadline) == 0) return false;
  }
  return true;
}

struct Timer::State {
  asio::steady_timer timer;
  std::function<void()> task;
  uint64_t generation = 0;  // Asio cannot take back a wait that has already come due.
};

Timer::Timer(asio::io_context& loop) : state_(new State{asio::steady_timer(loop)}) {}
Timer::~Timer() { cancel(); }

void Timer::set(Clock::time_point when, std::function<void()> task) {
  state_->task = std::move(task);
  state_->timer.expires_at(when);
  state_->timer.async_wait([state = state_, generation = ++state_->generation](error_code) {
    if (generation == state->generation) std::exchange(state->task, nullptr)();
  });
}

void Timer::cancel() {
  ++state_->generation;
  state_->task = nullptr;
  state_->timer.cancel();
}

struct ReadWatch::State {
  asio::posix::stream_descriptor descriptor;
  std::function<void()> on_readable;

  static void wait(const std::shared_ptr<State>& state) {
    const int number = state->descriptor.native_handle();
    const int mode = ::fcntl(number, F_GETFL);
    state->descriptor.async_wait(asio::posix::descriptor_base::wait_read, [state](error_code) {
      if (state->descriptor.is_open()) state->on_readable();
      if (state->descriptor.is_open()) wait(state);
    });
    // Asio makes it non-blocking, which on a terminal would also hit our output and our parent.
    ::fcntl(number, F_SETFL, mode);
  }
};

ReadWatch::ReadWatch(asio::io_context& loop, int descriptor, std::function<void()> on_readable)
    : state_(new State{{loop, descriptor}, std::move(on_readable)}) {
  State::wait(state_);
}

ReadWatch::~ReadWatch() { state_->descriptor.release(); }

class Socket::Stream : public std::enable_shared_from_this<Stream> {
 public:
  Stream(asio::io_context& loop, Handlers handlers)
      : socket_(loop), resolver_(loop), handlers_(std::move(handlers)) {}

  void open(const Address& address, const security::TlsContext* tls, size_t rotation) {
    if (tls != nullptr) {
      tls_.emplace(*tls, address.host);
      if (const auto begun = tls_->receive({}, received_, queued_); !begun) end_soon(begun.error());
    }
    error_code not_numeric;
    const auto numeric = asio::ip::make_address(address.host, not_numeric);
    if (!not_numeric) return connect({tcp::endpoint(numeric, address.port)});
    resolver_.async_resolve(
        address.host, std::to_string(address.port), tcp::resolver::numeric_service,
        [self = shared_from_this(), rotation](error_code error,
                                              const tcp::resolver::results_type& found) {
          if (self->failed(error)) return;
          std::vector<tcp::endpoint> endpoints(found.begin(), found.end());
          std::rotate(endpoints.begin(), endpoints.begin() + rotation % endpoints.size(),
                      endpoints.end());
          self->connect(endpoints);
        });
  }

  void send(wire::Buffer& bytes) {
    if (tls_) {
      if (const auto sent = tls_->send(bytes.view(), queued_); !sent) end_soon(sent.error());
    } else if (queued_.empty()) {
      queued_.swap(bytes);
    } else {
      queued_.append(bytes.view());
    }
    bytes.clear();
    write();
  }

  void close() {
    closed_ = true;
    resolver_.cancel();
    error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
  }

 private:
  static constexpr size_t kReadSize = size_t{64} << 10;
  static constexpr size_t kKeptCapacity = size_t{4} << 20;

  static void release_if_large(wire::Buffer& buffer) {
    if (buffer.empty() && buffer.capacity() > kKeptCapacity) buffer = wire::Buffer();
  }

  void connect(const std::vector<tcp::endpoint>& endpoints) {
    asio::async_connect(socket_, endpoints,
                        [self = shared_from_this()](error_code error, const tcp::endpoint&) {
                          if (!self->failed(error)) self->on_connected();
                        });
  }

  void on_connected() {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);  // NOLINT(bugprone-unused-return-value)
    // A child that inherited the socket would keep the connection open after we are gone.
    ::fcntl(socket_.native_handle(), F_SETFD, FD_CLOEXEC);
    connected_ = true;
    write();
    read();
  }

  void read() {
    wire::Buffer& target = tls_ ? encrypted_ : received_;
    socket_.async_read_some(asio::buffer(target.prepare(kReadSize), kReadSize),
                            [self = shared_from_this(), &target](error_code error, size_t count) {
                              if (self->failed(error)) return;
                              target.commit(count);
                              self->on_read();
                            });
  }

  void on_read() {
    security::TlsStream::Result decrypted;
    if (tls_) {
      decrypted = tls_->receive(encrypted_.view(), received_, queued_);
      encrypted_.clear();
      write();
    }
    if (!received_.empty()) handlers_.on_bytes(received_);
    if (!decrypted) end(decrypted.error());
    release_if_large(received_);
    if (!closed_) read();
  }

  void write() {
    if (!connected_ || closed_ || !writing_.empty() || queued_.empty()) return;
    writing_.swap(queued_);
    asio::async_write(socket_, asio::buffer(writing_.data(), writing_.size()),
                      [self = shared_from_this()](error_code error, size_t) {
                        // The reader reports the end, after what the server sent before it.
                        if (error) return;
                        self->writing_.clear();
                        release_if_large(self->writing_);
                        self->write();
                      });
  }

  bool failed(error_code error) {
    if (error) end(error == asio::error::eof ? "closed by the server" : error.message());
    return closed_;
  }

  void end(const std::string& why) {
    if (closed_) return;
    close();
    handlers_.on_end(why);
  }

  void end_soon(const std::string& why) {
    asio::post(socket_.get_executor(), [self = shared_from_this(), why] { self->end(why); });
  }

  asio::basic_stream_socket<tcp, asio::io_context::executor_type> socket_;
  tcp::resolver resolver_;
  Handlers handlers_;
  std::optional<security::TlsStream> tls_;
  wire::Buffer encrypted_;
  wire::Buffer received_;
  wire::Buffer queued_;
  wire::Buffer writing_;
  bool connected_ = false;
  bool closed_ = false;
};

Socket::Socket(asio::io_context& loop, const Address& address, const security::TlsContext* tls,
               size_t rotation, Handlers handlers)
    : stream_(std::make_shared<Stream>(loop, std::move(handlers))) {
  stream_->open(address, tls, rotation);
}

Socket::~Socket() { stream_->close(); }

void Socket::send(wire::Buffer& bytes) { stream_->send(bytes); }

}  // namespace qfs::client
