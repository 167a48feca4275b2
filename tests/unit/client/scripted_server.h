#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>
#include <string>

#include "protocol/client/io.h"
#include "protocol/wire/check.h"
#include "protocol/wire/records.h"

namespace qfs::client {

// Runs the loop until `condition` holds. It is polled, since no event on the loop need precede it.
inline void await(Loop& loop, const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  const auto deadline = Clock::now() + 60s;
  while (!loop.run_until(condition, Clock::now() + 1ms)) {
    if (Clock::now() > deadline) throw std::runtime_error("waited in vain");
  }
}

// A server on loopback that says exactly what a test tells it to, when it is told.
class ScriptedServer {
 public:
  static constexpr wire::SessionId kSession = 77;

  struct Request {
    wire::RequestHeader header;
    std::string body;
  };

  explicit ScriptedServer(Loop& loop) : loop_(loop) {
    sockaddr_in local{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof local;
    auto* name = reinterpret_cast<sockaddr*>(&local);
    QFS_CHECK(bind(listener_, name, size) == 0 && listen(listener_, 8) == 0 &&
              getsockname(listener_, name, &size) == 0);
    address_ = {"127.0.0.1", ntohs(local.sin_port)};
  }
  ~ScriptedServer() {
    hang_up();
    close(listener_);
  }

  const Address& address() const { return address_; }

  void accept_connection() {
    hang_up();
    await(loop_, [&] { return (peer_ = accept(listener_, nullptr, nullptr)) >= 0; });
    const int on = 1;
    setsockopt(peer_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  }

  // Accepts a connection and answers its handshake. A timeout of 0 means "expired".
  wire::ConnectRequest greet(int32_t timeout_ms = 600'000, bool read_only = false) {
    accept_connection();
    auto request = wire::Reader(read_frame()).take<wire::ConnectRequest>();
    request.password = {};
    send(wire::ConnectResponse{0, timeout_ms, kSession, "0123456789abcdef"}, read_only);
    return request;
  }

  std::string read(size_t count) {
    await(loop_, [&] {
      constexpr size_t kBlock = 65536;
      received_.commit(
          std::max<ssize_t>(recv(peer_, received_.prepare(kBlock), kBlock, MSG_DONTWAIT), 0));
      return received_.size() >= count;
    });
    std::string bytes(received_.view().substr(0, count));
    received_.consume(count);
    return bytes;
  }

  Request next() {
    const std::string frame = read_frame();
    wire::Reader reader(frame);
    return {reader.take<wire::RequestHeader>(), std::string(reader.rest())};
  }

  // Answers the next request.
  Request answer(wire::Zxid zxid, wire::Error error, const auto&... body) {
    Request request = next();
    send(wire::ReplyHeader{request.header.xid, zxid, error}, body...);
    return request;
  }

  void notify(wire::EventType type, std::string_view path) {
    send(wire::ReplyHeader{wire::kEventXid, -1},
         wire::WatchEvent{type, wire::kStateConnected, path});
  }

  void send(const auto&... values) {
    wire::Buffer out;
    wire::Writer(out).frame(values...);
    write(out.view());
  }
  void write(std::string_view bytes) const {
    QFS_CHECK(::send(peer_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
  }

  void hang_up() {
    if (peer_ >= 0) close(std::exchange(peer_, -1));
    received_.clear();
  }

 private:
  std::string read_frame() { return read(wire::load<int32_t>(read(sizeof(int32_t)).data())); }

  Loop& loop_;
  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
  int peer_ = -1;
  Address address_;
  wire::Buffer received_;
};

}  // namespace qfs::client
