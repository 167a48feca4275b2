#include "tests/sim/session.h"

namespace qfs::sim {
namespace {

constexpr int kLooksPerTimeout = 12;

}  // namespace

Session::Session(Stage& stage, const Plan& plan, Machines& machines, size_t number)
    : stage_(stage),
      plan_(plan),
      machines_(machines),
      number_(number),
      timeout_(1ms * stage.random.between(1500, 4000)) {
  stage_.after(stage_.between(0ms, 300ms), [this] { connect(); });
  keep_watch();
}

// Replies that it has left unread say nothing of the present.
bool Session::feels_safe() const {
  return is_connected_ && !is_leaving_ && !may_have_closed_ && !has_dozed_ &&
         stage_.now() - heard_at_ < timeout_ * 2 / 3;
}

void Session::keep_watch() {
  const Time period = timeout_ / kLooksPerTimeout;
  stage_.after(period, [this] { keep_watch(); });
  if (!socket_) return;
  if (stage_.now() - heard_at_ >= (is_connected_ ? timeout_ * 2 / 3 : timeout_ / 3)) {
    stage_.trace("c{} hears nothing", number_);
    return disconnect();
  }
  if (is_connected_ && stage_.now() - sent_at_ > timeout_ / 3 - period) {
    wire::Writer(out_).frame(wire::RequestHeader{wire::kPingXid, wire::Op::kPing});
    flush();
  }
}

void Session::connect() {
  machine_ = &stage_.random.among(machines_);
  if (machine_->replica() == nullptr) return disconnect();
  life_ = machine_->life();
  const uint64_t id = ++attempts_ * 16 + number_;
  const Time latency = stage_.spread(100us, 5ms);
  socket_ = std::make_shared<Socket>(Socket{
      .id = id,
      .to_member = std::make_shared<Pipe>(stage_, latency),
      .to_client = std::make_shared<Pipe>(stage_, latency),
      .room = stage_.random.one_of<size_t>({150, 65536, 65536}),
      .on_bytes =
          [this, id](std::string_view bytes) {
            if (connection() == id) received(bytes);
          },
      .on_close =
          [this, id] {
            if (connection() == id) disconnect();
          },
  });
  machine_->accept(socket_);
  heard_at_ = stage_.now();
  stage_.trace("c{} calls m{} for session {:x}", number_, machine_->id(), session_);
  wire::Writer(out_).frame(wire::ConnectRequest{0, last_zxid_, static_cast<int32_t>(timeout_ / 1ms),
                                                session_, password_},
                           false);
  flush();
}

void Session::disconnect() {
  if (socket_) {
    stage_.trace("c{} is disconnected", number_);
    socket_->to_member->send(
        [machine = machine_, life = life_, id = socket_->id] { machine->client_left(life, id); });
  }
  socket_.reset();
  may_have_closed_ |= is_leaving_;
  is_connected_ = is_leaving_ = has_dozed_ = false;
  in_.clear();
  out_.clear();
  pending_.clear();
  stage_.after(stage_.spread(5ms, 300ms), [this] { connect(); });
}

void Session::forget_session() {
  session_ = 0;
  password_.clear();
  disconnect();
  may_have_closed_ = false;
}

void Session::reset_connection() {
  if (socket_) disconnect();
}

void Session::lose_packets() {
  if (!socket_) return;
  socket_->to_member->cut();
  socket_->to_client->cut();
}

void Session::stop_reading(Time time) {
  if (!socket_) return;
  has_dozed_ = true;
  socket_->to_client->hold(true);
  stage_.after(time, [pipe = socket_->to_client] { pipe->hold(false); });
}

void Session::vanish() {
  if (socket_) forget_session();
}

void Session::flush() {
  while (!out_.empty()) {
    const size_t count =
        stage_.random.one_in(8) ? stage_.random.between(1, out_.size()) : out_.size();
    socket_->to_member->send([machine = machine_, life = life_, id = socket_->id,
                              bytes = std::string(out_.data(), count)]() mutable {
      machine->client_sent(life, id, std::move(bytes));
    });
    out_.consume(count);
    sent_at_ = stage_.now();
  }
}

void Session::received(std::string_view bytes) {
  in_.append(bytes);
  while (socket_) {
    const wire::Frame frame = wire::peek_frame(in_.view(), wire::kDefaultMaxPayload);
    if (frame.state != wire::Frame::State::kWhole) return flush();
    heard_at_ = stage_.now();
    const std::string payload(frame.payload);
    in_.consume(frame.size);
    is_connected_ ? take_reply(wire::Reader(payload)) : take_welcome(wire::Reader(payload));
  }
}

void Session::take_welcome(wire::Reader in) {
  const auto welcome = in.take<wire::ConnectResponse>();
  stage_.trace("c{} is given session {:x}", number_, welcome.session_id);
  if (welcome.timeout_ms == 0) {
    stage_.require(session_ != 0, "c{} was told that a new session has expired", number_);
    ++stage_.tally["expiry reported to its client"];
    return forget_session();
  }
  stage_.require(session_ == 0 || session_ == welcome.session_id,
                 "c{} was given another session than it asked for", number_);
  password_ = welcome.password;
  is_connected_ = true;
  may_have_closed_ = false;  // A close that was sent earlier is void now.
  const bool is_new = std::exchange(session_, welcome.session_id) == 0;
  if (!is_new) ++stage_.tally["session resumed"];
  connected(is_new);
}

void Session::take_reply(wire::Reader in) {
  const auto header = in.take<wire::ReplyHeader>();
  if (header.xid == wire::kPingXid) return;
  if (header.xid == wire::kEventXid) return notified(header.zxid, in.take<wire::WatchEvent>());
  stage_.trace("c{} gets #{} at zxid {:x}: {}", number_, header.xid, header.zxid,
               describe(header.error));
  if (pending_.empty() || pending_.front().xid != header.xid) {
    return stage_.require(false, "c{} got reply #{} out of turn", number_, header.xid);
  }
  stage_.require(header.zxid >= last_zxid_, "c{} was taken back from zxid {:x} to {:x}", number_,
                 last_zxid_, header.zxid);
  last_zxid_ = header.zxid;
  const Pending request = std::move(pending_.front());
  pending_.pop_front();
  if (header.error == wire::Error::kSessionExpired) return forget_session();
  replied(header.zxid);
  if (request.handler) request.handler(header, in);
  stage_.require(in.ok(), "c{} got a short reply to {}", number_, name_of(request.op));
}

}  // namespace qfs::sim
