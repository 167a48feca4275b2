#include "protocol/client/client.h"

#include "protocol/client/session.h"

namespace qfs::client {

std::string_view name_of(State state) {
  switch (state) {
    case State::kDisconnected: return "disconnected";
    case State::kConnected: return "connected";
    case State::kReadOnly: return "read-only";
    case State::kExpired: return "expired";
    case State::kAuthFailed: return "auth-failed";
    case State::kClosed: return "closed";
  }
  return "unknown";
}

Client::Client(boost::asio::io_context& loop, Options options)
    : session_(std::make_shared<Session>(loop, std::move(options))) {
  session_->connect();
}

Client::~Client() { session_->abandon(); }

Client::ListenerId Client::listen(Listener listener) {
  const ListenerId id = ++session_->last_listener_;
  session_->listeners_.emplace(id, std::make_shared<const Listener>(std::move(listener)));
  return id;
}

void Client::unlisten(ListenerId id) { session_->listeners_.erase(id); }
void Client::add_auth(security::Auth auth) { session_->add_auth(std::move(auth)); }
void Client::reconnect() { session_->reconnect(); }
void Client::renew_session() { session_->renew(); }
void Client::close(std::function<void()> done) { session_->close(std::move(done)); }

State Client::state() const { return session_->state_; }
wire::SessionId Client::session_id() const { return session_->id_; }
std::chrono::milliseconds Client::session_timeout() const { return session_->timeout_; }
std::string Client::server() const { return connected() ? to_string(session_->address()) : ""; }
wire::Zxid Client::last_zxid() const { return session_->last_zxid_; }
Clock::time_point Client::last_heard() const { return session_->last_heard_; }
Clock::time_point Client::last_confirmed() const { return session_->last_confirmed_; }
const std::string& Client::last_failure() const { return session_->last_failure_; }
const Options& Client::options() const { return session_->options_; }
boost::asio::io_context& Client::loop() const { return session_->loop_; }

}  // namespace qfs::client
