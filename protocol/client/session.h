#pragma once

#include <deque>
#include <map>
#include <optional>
#include <random>

#include "protocol/client/client.h"
#include "protocol/client/four_letter.h"
#include "protocol/client/io.h"
#include "protocol/client/watches.h"
#include "protocol/security/sasl.h"

namespace qfs::client {

// A path as the client sees it, from the server's.
std::string_view strip_chroot(std::string_view path, std::string_view chroot);

// What stands behind a Client. It keeps itself alive while it runs callbacks, which may destroy
// the Client. session.cpp has the traffic; session_login.cpp finds a server and logs in.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // Gets the reply's body if the error is kOk.
  using Finish = std::function<void(Error, wire::Reader&)>;

  Session(boost::asio::io_context& loop, Options options);

  void connect();
  void abandon();

  // Queues a request. Leaves `body` empty.
  void send(wire::Op op, wire::Buffer& body, WatchChange watch, Finish finish);
  // Fails a request in its turn, without sending it.
  void refuse(Error error, Finish finish);

  void add_auth(security::Auth auth);
  void reconnect();
  void renew();
  void close(std::function<void()> done);

 private:
  friend class Client;

  enum class Phase : uint8_t { kIdle, kHandshake, kSasl, kRestore, kReady };

  struct Request {
    int32_t xid = 0;
    Error refusal = Error::kOk;
    Clock::time_point made;
    WatchChange watch;
    Finish finish;
  };

  void on_bytes(wire::Buffer& received);
  void on_frame(std::string_view frame);
  void on_event(const wire::ReplyHeader& header, wire::Reader& body);
  void on_reply(const wire::ReplyHeader& header, wire::Reader& body);
  void finish_refused();
  void flush_soon();
  void check_at(Clock::time_point when);
  void keep_alive();
  void later(void (Session::*task)());
  template <class Hear>
  void tell_listeners(Hear hear);
  void set_state(State state);
  void fail_requests(State state, Error error);

  void on_handshake(std::string_view frame);
  void step_sasl(std::string_view token);
  void restore();
  void write_auth(const security::Auth& auth, wire::Buffer& out);
  void become_ready_if_restored();
  void seek_quorum();
  void hang_up();
  void lose_connection(const std::string& why);
  void end(State state, const std::string& why);

  const Address& address() const { return servers_[server_]; }
  Clock::duration login_limit() const;
  bool has_ended() const { return state_ >= State::kExpired; }

  boost::asio::io_context& loop_;
  Options options_;
  State state_ = State::kDisconnected;
  std::map<Client::ListenerId, std::shared_ptr<const Listener>> listeners_;
  Client::ListenerId last_listener_ = 0;
  bool closing_ = false;
  bool abandoned_ = false;

  // The session.
  wire::SessionId id_ = 0;
  std::string password_;
  std::chrono::milliseconds timeout_;
  bool read_only_ = false;
  bool has_logged_in_ = false;
  wire::Zxid last_zxid_ = 0;
  wire::Zxid watched_zxid_ = 0;  // Every watch has fired for the changes up to here.
  Watches watches_;
  Clock::time_point last_heard_;
  Clock::time_point last_confirmed_;

  // Requests.
  std::deque<Request> requests_;
  wire::Buffer scratch_;  // For Client to encode a body in.
  wire::Buffer outbox_;
  int32_t last_xid_ = 0;
  bool flush_posted_ = false;

  // The search for a server.
  std::minstd_rand random_{std::random_device()()};
  std::vector<Address> servers_;
  size_t server_ = 0;
  size_t attempts_ = 0;
  size_t failures_ = 0;  // Attempts since the last connection.
  size_t pauses_ = 0;    // Pauses since the last connection that lasted.
  std::string last_failure_;
  std::optional<FourLetterWord> quorum_probe_;

  // The connection.
  std::optional<Socket> socket_;
  Phase phase_ = Phase::kIdle;
  Clock::time_point dialled_;
  std::optional<Clock::time_point> ping_sent_;
  std::unique_ptr<security::SaslExchange> sasl_;
  size_t awaited_ = 0;  // Replies to auth and setWatches.
  Timer timer_;
};

}  // namespace qfs::client
