#include "protocol/client/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "protocol/wire/check.h"
#include "protocol/wire/path.h"

namespace qfs::client {

std::string_view strip_chroot(std::string_view path, std::string_view chroot) {
  if (chroot.empty() || !wire::is_within(path, chroot)) return path;
  return path.size() == chroot.size() ? "/" : path.substr(chroot.size());
}

Session::Session(boost::asio::io_context& loop, Options options)
    : loop_(loop),
      options_(std::move(options)),
      timeout_(options_.session_timeout),
      servers_(options_.servers),
      timer_(loop) {
  QFS_CHECK(!servers_.empty());
  if (options_.shuffle_servers) std::shuffle(servers_.begin(), servers_.end(), random_);
}

void Session::abandon() {
  abandoned_ = true;
  state_ = State::kClosed;
  hang_up();
  listeners_.clear();
  requests_.clear();
}

void Session::later(void (Session::*task)()) {
  post(loop_, [weak = weak_from_this(), task] {
    if (const auto self = weak.lock()) ((*self).*task)();
  });
}

void Session::send(wire::Op op, wire::Buffer& body, WatchChange watch, Finish finish) {
  if (has_ended() || closing_) {
    refuse(state_ == State::kAuthFailed ? Error::kAuthFailed : Error::kSessionExpired,
           std::move(finish));
  } else {
    last_xid_ = last_xid_ % std::numeric_limits<int32_t>::max() + 1;
    wire::Writer writer(outbox_);
    const size_t frame = writer.begin_frame();
    writer.write(wire::RequestHeader{last_xid_, op});
    outbox_.append(body.view());
    writer.end_frame(frame);
    requests_.push_back({last_xid_, Error::kOk, Clock::now(), std::move(watch), std::move(finish)});
    flush_soon();
  }
  body.clear();
}

void Session::refuse(Error error, Finish finish) {
  if (requests_.empty()) later(&Session::finish_refused);
  requests_.push_back({.refusal = error, .finish = std::move(finish)});
}

void Session::finish_refused() {
  // Only those that are here now: a callback that keeps asking must not starve the loop.
  for (size_t left = requests_.size(); !requests_.empty(); --left) {
    if (requests_.front().refusal == Error::kOk) return;
    if (left == 0) return later(&Session::finish_refused);
    const Request request = std::move(requests_.front());
    requests_.pop_front();
    wire::Reader nothing({});
    request.finish(request.refusal, nothing);
  }
}

void Session::flush_soon() {
  if (std::exchange(flush_posted_, true)) return;
  post(loop_, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->flush_posted_ = false;
    if (self->phase_ == Phase::kReady) self->socket_->send(self->outbox_);
  });
}

void Session::on_bytes(wire::Buffer& received) {
  constexpr size_t kMaxHandshakeSize = 1024;
  const auto self = shared_from_this();
  last_heard_ = Clock::now();
  // A callback may end this connection, and even begin the next.
  for (const size_t attempt = attempts_; attempt == attempts_ && socket_;) {
    const bool greeting = phase_ == Phase::kHandshake;
    const wire::Frame frame =
        wire::peek_frame(received.view(), greeting ? kMaxHandshakeSize : options_.max_reply_size);
    if (frame.state == wire::Frame::State::kPartial) return;
    if (frame.state == wire::Frame::State::kTooLarge) {
      return lose_connection(greeting
                                 ? "not ZooKeeper's protocol (does the port need TLS?)"
                                 : fmt::format("a reply of {} bytes is too large", frame.size));
    }
    greeting ? on_handshake(frame.payload) : on_frame(frame.payload);
    received.consume(frame.size);
  }
}

void Session::on_frame(std::string_view frame) {
  wire::Reader body(frame);
  const auto header = body.take<wire::ReplyHeader>();
  if (!body.ok()) return lose_connection("malformed reply");
  if (header.error == Error::kAuthFailed || header.error == Error::kSessionClosedRequireAuth) {
    return end(State::kAuthFailed, std::string(wire::describe(header.error)));
  }
  last_zxid_ = std::max(last_zxid_, header.zxid);
  if (header.xid == wire::kEventXid) return on_event(header, body);
  // Before kReady, some watches may not have been restored and checked against that zxid yet.
  if (phase_ == Phase::kReady) watched_zxid_ = std::max(watched_zxid_, header.zxid);

  if (header.xid == wire::kPingXid) {
    if (ping_sent_) last_confirmed_ = std::max(last_confirmed_, *ping_sent_);
    ping_sent_.reset();
  } else if (phase_ == Phase::kReady && header.xid != wire::kAuthXid) {
    on_reply(header, body);
  } else if (header.error != Error::kOk) {
    lose_connection(fmt::format("logging in: {}", wire::describe(header.error)));
  } else if (phase_ == Phase::kSasl) {
    step_sasl(body.take<std::string_view>());
  } else if (awaited_ > 0) {
    --awaited_;
    become_ready_if_restored();
  }
}

template <class Hear>
void Session::tell_listeners(Hear hear) {
  // Listeners may come and go meanwhile. Those that come do not hear this.
  const Client::ListenerId newest = last_listener_;
  for (auto next = listeners_.begin(); next != listeners_.end() && next->first <= newest;) {
    const auto [id, listener] = *next;
    hear(*listener);
    next = listeners_.upper_bound(id);
  }
}

void Session::on_event(const wire::ReplyHeader& header, wire::Reader& body) {
  const auto sent = body.take<wire::WatchEvent>();
  if (!body.ok()) return lose_connection("malformed watch event");
  watches_.on_event(sent.type, sent.path);
  const Event event{sent.type, strip_chroot(sent.path, options_.chroot), header.zxid};
  tell_listeners([&](const Listener& listener) {
    if (listener.on_event) listener.on_event(event);
  });
}

void Session::on_reply(const wire::ReplyHeader& header, wire::Reader& body) {
  const size_t attempt = attempts_;
  finish_refused();
  if (attempt != attempts_ || phase_ != Phase::kReady) return;
  if (requests_.empty() || requests_.front().xid != header.xid) {
    return lose_connection("a reply came out of order");
  }
  const Request request = std::move(requests_.front());
  requests_.pop_front();
  last_confirmed_ = std::max(last_confirmed_, request.made);
  watches_.apply(request.watch, header.error);
  request.finish(header.error, body);
  finish_refused();
}

void Session::set_state(State state) {
  if (std::exchange(state_, state) == state) return;
  tell_listeners([&](const Listener& listener) {
    if (listener.on_state) listener.on_state(state);
  });
}

// Tells the listeners first. What they and the callbacks ask for meanwhile is a fresh start.
void Session::fail_requests(State state, Error error) {
  const std::deque<Request> failed = std::exchange(requests_, {});
  outbox_.clear();
  set_state(state);
  for (const Request& request : failed) {
    if (abandoned_) return;
    wire::Reader nothing({});
    request.finish(request.refusal == Error::kOk ? error : request.refusal, nothing);
  }
}

void Session::check_at(Clock::time_point when) {
  timer_.set(when, [this] { shared_from_this()->keep_alive(); });
}

void Session::keep_alive() {
  const auto now = Clock::now();
  if (phase_ != Phase::kReady) {
    const auto give_up = std::max(last_heard_, dialled_) + login_limit();
    return now < give_up ? check_at(give_up) : lose_connection("the server does not answer");
  }
  const auto interval = timeout_ / 4;
  const bool ping_is_due = now >= last_confirmed_ + interval;
  if (ping_is_due && !ping_sent_) {
    ping_sent_ = now;
    if (!closing_) {
      wire::Writer(outbox_).frame(wire::RequestHeader{wire::kPingXid, wire::Op::kPing});
      flush_soon();
    }
  }
  // If it was this loop that stood still, the server gets time to answer the late ping.
  const auto give_up =
      std::max(last_heard_ + timeout_ * 2 / 3, ping_sent_.value_or(now) + timeout_ / 6);
  if (now >= give_up) return lose_connection("the server does not answer");
  if (state_ == State::kReadOnly) seek_quorum();
  check_at(std::min(give_up, (ping_is_due ? now : last_confirmed_) + interval));
}

void Session::close(std::function<void()> done) {
  auto finish = [this, done = std::move(done)](Error, wire::Reader&) {
    if (state_ != State::kClosed) end(State::kClosed, "session closed");
    if (done && !abandoned_) done();
  };
  if (phase_ == Phase::kReady) {
    send(wire::Op::kCloseSession, scratch_, {}, std::move(finish));
  } else {
    hang_up();
    outbox_.clear();
    for (Request& request : requests_) {
      if (request.refusal == Error::kOk) request.refusal = Error::kConnectionLoss;
    }
    refuse(Error::kConnectionLoss, std::move(finish));
    later(&Session::finish_refused);
  }
  closing_ = true;
}

}  // namespace qfs::client
