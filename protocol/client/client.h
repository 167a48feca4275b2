#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "protocol/client/io.h"
#include "protocol/client/operations.h"
#include "protocol/client/options.h"

namespace qfs::client {

class Session;

enum class State : uint8_t {
  kDisconnected,  // Looking for a server. The session, if there is one, may still be alive.
  kConnected,     // Logged in, with all watches restored.
  kReadOnly,      // As kConnected, to a server without a quorum. The session is a stand-in, and
                  // session_id() changes when a server with a quorum is found.
  kExpired,       // The session is gone, with its ephemerals and watches. See renew_session().
  kAuthFailed,    // A server refused the credentials. Final.
  kClosed,        // Final.
};

// A word for people, such as "connected".
std::string_view name_of(State state);

struct Event {
  wire::EventType type;
  std::string_view path;  // Valid during the call.
  wire::Zxid zxid;        // The change's, or -1 if the server does not tell.
};

struct Listener {
  std::function<void(State)> on_state;
  std::function<void(const Event&)> on_event;
};

template <class Operation>
using Callback = std::function<void(Result<typename Operation::Reply>)>;

// A session with an ensemble, kept alive across its servers.
//
// All calls and callbacks belong on the thread that runs the loop. A callback never runs inside a
// call, and may make any call or destroy the client. Replies come in the order of their requests,
// and replies and events in the order in which the server sent them.
//
// When a connection ends, the state changes first, and then every unanswered request fails with
// kConnectionLoss: it may or may not have taken effect, and is never sent again. A request made
// while disconnected waits for a connection, and fails likewise once each server has been tried in
// vain. A server that is silent for 2/3 of the session timeout counts as lost.
class Client {
 public:
  // Starts to connect.
  Client(boost::asio::io_context& loop, Options options);
  // Drops the connection and all callbacks. Without close(), the session lives until it times out.
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  // Sends any of operations.h, as in `submit(GetData{"/a"}, [](Result<Node> node) { ... })`.
  // Requests are pipelined, and those of one loop turn leave in one write. `done` may be empty.
  // A malformed path gives kBadArguments; an ended session kSessionExpired or kAuthFailed.
  template <class Operation>
  void submit(const Operation& operation, Callback<Operation> done);

  // Every listener hears every state change and every watch's events. The client itself restores
  // watches after a reconnect; one-shot watches then fire for what they missed, before kConnected.
  using ListenerId = uint64_t;
  ListenerId listen(Listener listener);
  void unlisten(ListenerId id);

  // Adds an identity, now and on each later connection. A refusal ends in State::kAuthFailed.
  void add_auth(security::Auth auth);

  // Gives up on this server, if there is one, and takes the session to the next.
  void reconnect();

  // Leaves kExpired for kDisconnected, at once and without telling the listeners,
  // and opens a new session that has no watches.
  void renew_session();

  // Ends the session after the requests made so far. `done` runs once the ephemerals are gone, or
  // without a connection at once, and then they stay until the session times out.
  void close(std::function<void()> done);

  State state() const;
  bool connected() const { return state() == State::kConnected || state() == State::kReadOnly; }
  wire::SessionId session_id() const;                 // 0 until there is a session.
  std::chrono::milliseconds session_timeout() const;  // As granted; until then, as asked for.
  std::string server() const;                         // host:port, or empty while disconnected.
  wire::Zxid last_zxid() const;                       // In a reply's callback, at least its zxid.
  Clock::time_point last_heard() const;               // When a server last sent anything.
  // When the latest request that got an answer was sent. A server that has a quorum keeps the
  // session for session_timeout() from then.
  Clock::time_point last_confirmed() const;
  const std::string& last_failure() const;  // Why the last connection or attempt ended.
  const Options& options() const;
  boost::asio::io_context& loop() const;

 private:
  std::shared_ptr<Session> session_;
};

}  // namespace qfs::client
