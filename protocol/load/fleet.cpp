#include "protocol/load/fleet.h"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace qfs::load {
namespace {

using namespace std::chrono_literals;

constexpr size_t kLargestReply = size_t{1} << 30;
constexpr size_t kReceiveSize = size_t{64} << 10;
constexpr uint32_t kGreetingsAtOnce = 32;  // Java listens with a backlog of 50.
constexpr auto kPatience = 60s;

// An ensemble of ZooKeeper 3.8.0 now and then leaves a request unanswered until the next packet
// arrives. A ping wakes it, so that it is not charged for the rest of a ping interval.
constexpr auto kNudgeWhenAllAreSilent = 10ms;
constexpr auto kNudgeWhenOneIsSilent = 1s;

}  // namespace

Fleet::Fleet(const Options& options, std::vector<Endpoint> servers)
    : options_(options), servers_(std::move(servers)), poller_(epoll_create1(EPOLL_CLOEXEC)) {
  if (poller_ < 0) fail(fmt::format("epoll_create1: {}", std::strerror(errno)));
}

Fleet::~Fleet() { ::close(poller_); }

void Fleet::add(uint32_t count, std::chrono::milliseconds timeout) {
  uint32_t begun = 0;
  uint32_t opened = 0;
  run({.on_open = [&](Session&) { ++opened; }}, [&] {
    for (; begun < count && begun - opened < kGreetingsAtOnce; ++begun) {
      Session& session = sessions_.emplace_back(sessions_.size(), unsent_);
      session.server_ = session.index() % servers_.size();
      open(session, timeout);
    }
    return opened == count;
  });
}

void Fleet::sync() {
  for (Session& session : sessions_) session.send(wire::Op::kSync, std::string_view("/"));
  const auto check = [&](Session&, Reply& reply) {
    if (std::string_view path; !reply.holds(path) || path != "/") fail_on(reply, "sync");
  };
  run({.on_reply = check}, [&] { return all_answered(); });
}

void Fleet::close_all() {
  for (Session& session : sessions_) {
    if (session.is_open()) close(session);
    if (session.state_ == Session::State::kGreeting) drop(session);
  }
  run({.on_reply = [](Session&, Reply&) {},
       .on_event = [](Session&, const wire::WatchEvent&) {},
       .on_lost = [](Session&) {}},
      [&] { return all_answered(); });
}

void Fleet::open(Session& session, std::chrono::milliseconds timeout) {
  session.id_ = 0;
  session.password_.assign(wire::kPasswordSize, '\0');
  session.timeout_ = timeout;
  connect(session);
}

void Fleet::resume_elsewhere(Session& session) {
  session.server_ = (session.server_ + 1) % servers_.size();
  connect(session);
}

void Fleet::close(Session& session) {
  session.send(wire::Op::kCloseSession);
  session.state_ = Session::State::kClosing;
}

void Fleet::drop(Session& session) {
  session.socket_.close();
  session.state_ = Session::State::kDown;
  session.pinged_ = false;
  session.asked_ = session.answered_ = 0;
  session.in_.clear();
  session.out_.clear();
}

void Fleet::connect(Session& session) {
  drop(session);
  if (!session.socket_.open(servers_[session.server_], options_.tls.get())) {
    return lose(session, session.socket_.failure());
  }
  epoll_event interest{EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {.ptr = &session}};
  if (epoll_ctl(poller_, EPOLL_CTL_ADD, session.socket_.descriptor(), &interest) < 0) {
    return fail(fmt::format("epoll_ctl: {}", std::strerror(errno)));
  }
  session.state_ = Session::State::kGreeting;
  session.heard_ = now_;
  const wire::ConnectRequest request{.last_zxid_seen = session.last_zxid_,
                                     .timeout_ms = static_cast<int32_t>(session.timeout_.count()),
                                     .session_id = session.id_,
                                     .password = session.password_};
  wire::Writer(session.out()).frame(request, false);
}

void Fleet::run(const Handlers& handlers, const std::function<bool()>& done) {
  handlers_ = &handlers;
  now_ = heard_ = Clock::now();
  while (!failed() && !done()) {
    flush();
    wait();
    tend();
  }
  handlers_ = nullptr;
}

bool Fleet::all_answered() const {
  return std::ranges::all_of(sessions_, [](const Session& s) { return s.in_flight() == 0; });
}

void Fleet::flush() {
  for (Session* session : unsent_) {
    session->listed_ = false;
    session->sent_ = now_;
    session->socket_.send(session->out_);
  }
  unsent_.clear();
}

void Fleet::wait() {
  std::array<epoll_event, 64> ready;
  const int count = epoll_wait(poller_, ready.data(), ready.size(), 1);
  if (count <= 0) now_ = Clock::now();
  for (int i = 0; i < count && !failed(); ++i) {
    Session& session = *static_cast<Session*>(ready[i].data.ptr);
    const bool hung_up = (ready[i].events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    if (hung_up || (ready[i].events & EPOLLIN) != 0) receive(session, hung_up);
    flush();
    session.socket_.send(session.out_);  // What a full socket or a TLS handshake held back.
  }
}

void Fleet::receive(Session& session, bool hung_up) {
  while (session.socket_.is_open() && !failed()) {
    const size_t frame_size = wire::peek_frame(session.in_.view(), kLargestReply).size;
    const size_t room = std::max(kReceiveSize, frame_size - session.in_.size());
    const auto count = session.socket_.receive(session.in_, room);
    now_ = Clock::now();
    if (!count) return lose(session, session.socket_.failure());
    if (*count == 0) return;
    session.heard_ = heard_ = now_;
    take_frames(session);
    // A short read has emptied the socket, which saves asking again.
    if (*count < room && !hung_up && session.socket_.failure().empty()) return;
  }
}

void Fleet::take_frames(Session& session) {
  while (!failed()) {
    const wire::Frame frame = wire::peek_frame(session.in_.view(), kLargestReply);
    if (frame.state == wire::Frame::State::kPartial) return;
    if (frame.state == wire::Frame::State::kTooLarge) {
      return fail(fmt::format("{} does not speak ZooKeeper's protocol, or wants TLS",
                              servers_[session.server_].name));
    }
    session.in_.consume(frame.size);  // The bytes stay in place until the next receive.
    if (session.state_ == Session::State::kGreeting) {
      take_greeting(session, frame.payload);
    } else {
      take_reply(session, frame.payload);
    }
  }
}

void Fleet::take_greeting(Session& session, std::string_view payload) {
  wire::ConnectResponse response;
  if (!wire::Reader(payload).read(response)) return fail("the handshake's reply is cut short");
  if (response.timeout_ms <= 0) return fail(fmt::format("session {:#x} has expired", session.id_));
  if (session.id_ != 0 && session.id_ != response.session_id) {
    return fail("a resumed session came back under another id");
  }
  session.state_ = Session::State::kOpen;
  session.id_ = response.session_id;
  session.password_ = response.password;
  session.timeout_ = std::chrono::milliseconds(response.timeout_ms);
  for (const security::Auth& auth : options_.auth) {
    wire::Writer(session.out())
        .frame(wire::RequestHeader{wire::kAuthXid, wire::Op::kAuth},
               wire::AuthRequest{0, auth.scheme, auth.credential});
  }
  if (handlers_->on_open) handlers_->on_open(session);
}

void Fleet::take_reply(Session& session, std::string_view payload) {
  wire::Reader reader(payload);
  wire::ReplyHeader header;
  if (!reader.read(header)) return fail("a reply's header is cut short");
  Reply reply{header.error, reader};
  if (header.xid < 0) return take_unnumbered(session, header.xid, reply);

  if (session.in_flight() == 0 || header.xid != Session::xid_of(session.answered_)) {
    return fail(fmt::format("reply {} is out of order", header.xid));
  }
  ++session.answered_;
  session.last_zxid_ = std::max(session.last_zxid_, header.zxid);
  if (session.state_ == Session::State::kClosing && session.in_flight() == 0) {
    if (!reply.holds()) return fail_on(reply, "closeSession");
    drop(session);
    if (handlers_->on_closed) handlers_->on_closed(session);
  } else if (handlers_->on_reply) {
    handlers_->on_reply(session, reply);
  } else {
    fail("a reply came that nothing waits for");
  }
}

void Fleet::take_unnumbered(Session& session, int32_t xid, Reply& reply) {
  wire::WatchEvent event;
  if (xid == wire::kPingXid) {
    session.pinged_ = false;
  } else if (xid == wire::kAuthXid) {
    if (!reply.holds()) fail_on(reply, "auth");
  } else if (xid != wire::kEventXid || !reply.holds(event)) {
    fail(fmt::format("reply {} is neither an event nor an answer", xid));
  } else if (handlers_->on_event) {
    handlers_->on_event(session, event);
  } else {
    fail(fmt::format("an event came for {}, which nothing watches", event.path));
  }
}

void Fleet::lose(Session& session, std::string_view cause) {
  const bool greeting = session.state_ == Session::State::kGreeting;
  drop(session);
  if (handlers_ != nullptr && handlers_->on_lost) return handlers_->on_lost(session);
  fail(fmt::format(
      "connection {} to {}: {}{}", session.index() + 1, servers_[session.server_].name, cause,
      greeting && session.index() >= servers_.size() ? " (is maxClientCnxns high enough?)" : ""));
}

// Keeps idle sessions alive, nudges those that wait, and gives up on a server that says nothing.
void Fleet::tend() {
  const bool all_silent = now_ - heard_ >= kNudgeWhenAllAreSilent;
  if (now_ - tended_ < (all_silent ? kNudgeWhenAllAreSilent : 100ms)) return;
  tended_ = now_;
  for (Session& session : sessions_) {
    if (session.is_down()) continue;
    const auto silence = now_ - session.heard_;
    if (silence > kPatience) {
      lose(session, fmt::format("no answer for {} seconds", kPatience.count()));
      continue;
    }
    const bool stuck = session.in_flight() > 0 && (all_silent || silence > kNudgeWhenOneIsSilent);
    const bool idle = now_ - session.sent_ > session.timeout_ / 3;
    if (session.state_ != Session::State::kGreeting && (idle || (stuck && !session.pinged_))) {
      session.pinged_ = true;
      wire::Writer(session.out()).frame(wire::RequestHeader{wire::kPingXid, wire::Op::kPing});
    }
  }
}

void Fleet::fail(std::string cause) {
  if (!failed()) failure_ = std::move(cause);
}

void Fleet::fail_on(const Reply& reply, std::string_view request) {
  const bool refused = reply.error != wire::Error::kOk;
  fail(fmt::format("{}: {}", request, refused ? describe(reply.error) : "the reply is wrong"));
}

}  // namespace qfs::load
