#pragma once

// Clients' sockets and their TLS, either on the core's loop or on a thread of their own.

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <memory>

#include "quorum/replica/host.h"
#include "quorum/server/certificates.h"
#include "quorum/server/stream.h"

namespace qfs::server {

using replica::ClientId;

enum class Transport : uint8_t { kPlain, kTls, kEither };

// A connection gives on_word(), or on_opened() and what follows, or neither; and always on_ended().
class ClientEvents {
 public:
  virtual void on_word(ClientId client, std::string_view word) = 0;
  virtual void on_opened(ClientId client, std::string_view certificate_subject) = 0;
  virtual void on_sent(ClientId client, std::string_view bytes) = 0;
  virtual void on_writable(ClientId client) = 0;
  virtual void on_ended(ClientId client, std::string_view why) = 0;

 protected:
  ~ClientEvents() = default;
};

// No call leads to an event before it returns. A client that has ended is ignored.
class ClientSockets {
 public:
  virtual ~ClientSockets() = default;

  virtual void adopt(ClientId client, Descriptor socket, Transport transport) = 0;
  virtual size_t send(ClientId client, std::string_view bytes) = 0;  // As Host::send_to_client().
  virtual void pause(ClientId client, bool paused) = 0;
  virtual void close(ClientId client, std::string_view last_bytes) = 0;
  virtual void tick() {}
  virtual void end_turn() {}
};

struct SocketOptions {
  const Certificates* certificates = nullptr;
  std::chrono::milliseconds handshake_timeout{};
};

class LocalSockets final : public ClientSockets {
 public:
  LocalSockets(Loop& loop, ClientEvents& events, SocketOptions options);
  ~LocalSockets() override;

  void adopt(ClientId client, Descriptor socket, Transport transport) override;
  size_t send(ClientId client, std::string_view bytes) override;
  void pause(ClientId client, bool paused) override;
  void close(ClientId client, std::string_view last_bytes) override;
  void tick() override;

  Stream* find(ClientId client);

 private:
  class Connection;
  struct Deadline {
    Clock::time_point time;
    ClientId client;
  };

  void end(ClientId client, std::string_view why);

  Loop& loop_;
  ClientEvents& events_;
  SocketOptions options_;
  boost::unordered_flat_map<ClientId, std::unique_ptr<Connection>> connections_;
  std::deque<Deadline> opening_;  // Each in order of time.
  std::deque<Deadline> closing_;
};

// Runs LocalSockets on a new thread, which trades one batch a turn with `loop`. Bytes that were
// already under way may still arrive after a pause.
std::unique_ptr<ClientSockets> start_socket_thread(Loop& loop, ClientEvents& events,
                                                   SocketOptions options);

}  // namespace qfs::server
