#pragma once

// The little of Asio that clients need. It is slow to compile, so only io.cpp includes it.
// Destroying one of these objects cancels its callbacks, and may be done from within them.

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "protocol/client/options.h"
#include "protocol/wire/buffer.h"

namespace boost::asio {
class io_context;
}

namespace qfs::client {

using Clock = std::chrono::steady_clock;

// Runs `task` on a later turn of the loop.
void post(boost::asio::io_context& loop, std::function<void()> task);

// A loop for programs that have none of their own.
class Loop {
 public:
  Loop();
  ~Loop();

  boost::asio::io_context& context() { return *context_; }

  // Returns false if the deadline came first.
  bool run_until(const std::function<bool()>& finished,
                 Clock::time_point deadline = Clock::time_point::max());

 private:
  std::unique_ptr<boost::asio::io_context> context_;
};

class Timer {
 public:
  explicit Timer(boost::asio::io_context& loop);
  ~Timer();
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;

  // Replaces what was set before.
  void set(Clock::time_point when, std::function<void()> task);
  void cancel();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Calls back whenever a descriptor is readable. It neither owns the descriptor nor changes its
// mode.
class ReadWatch {
 public:
  ReadWatch(boost::asio::io_context& loop, int descriptor, std::function<void()> on_readable);
  ~ReadWatch();
  ReadWatch(const ReadWatch&) = delete;
  ReadWatch& operator=(const ReadWatch&) = delete;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// One connection to a server, in TLS if given a context.
class Socket {
 public:
  struct Handlers {
    std::function<void(wire::Buffer& received)> on_bytes;  // Consumes what it can use.
    std::function<void(const std::string& why)> on_end;
  };

  // If the host has several addresses, `rotation` picks the one to try first.
  Socket(boost::asio::io_context& loop, const Address& address, const security::TlsContext* tls,
         size_t rotation, Handlers handlers);
  ~Socket();
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;

  // Takes and empties `bytes`. They wait for the connection if need be.
  void send(wire::Buffer& bytes);

 private:
  class Stream;
  std::shared_ptr<Stream> stream_;
};

}  // namespace qfs::client
