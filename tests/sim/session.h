#pragma once

// A client's session and connection, kept as ZooKeeper's Java client keeps them: a ping after a
// third of the timeout, and another member after two thirds of it in silence.

#include "tests/sim/ledger.h"
#include "tests/sim/network.h"

namespace qfs::sim {

class Session {
 public:
  using Handler = std::function<void(const wire::ReplyHeader&, wire::Reader&)>;

  Session(Stage& stage, const Plan& plan, Machines& machines, size_t number);
  virtual ~Session() = default;

  wire::SessionId session() const { return session_; }
  bool is_connected() const { return is_connected_; }
  // It has every reason to think that its session, and so its locks, are safe.
  bool feels_safe() const;

  void reset_connection();
  void lose_packets();  // Until it gives up on this connection.
  void stop_reading(Time time);
  void vanish();  // Leaves its session to expire, and comes back for a new one.

 protected:
  virtual void connected(bool is_new_session) = 0;
  virtual void replied(Zxid zxid) = 0;  // Before the request's own handler.
  virtual void notified(Zxid zxid, const wire::WatchEvent& event) = 0;

  template <class... Values>
  void ask(wire::Op op, Handler handler, const Values&... body) {
    const int32_t xid = op == wire::Op::kSetWatches ? wire::kSetWatchesXid : ++xid_;
    wire::Writer(out_).frame(wire::RequestHeader{xid, op}, body...);
    pending_.push_back({xid, op, std::move(handler)});
    stage_.trace("c{} asks {} #{}", number_, name_of(op), xid);
    is_leaving_ |= op == wire::Op::kCloseSession;
  }
  void flush();
  bool may_ask() const { return is_connected_ && !is_leaving_ && pending_.size() < 16; }
  uint64_t connection() const { return socket_ ? socket_->id : 0; }
  Zxid last_zxid() const { return last_zxid_; }
  void forget_session();

  Stage& stage_;
  const Plan& plan_;
  Machines& machines_;
  const size_t number_;

 private:
  struct Pending {
    int32_t xid;
    wire::Op op;
    Handler handler;
  };

  void keep_watch();
  void connect();
  void disconnect();
  void received(std::string_view bytes);
  void take_welcome(wire::Reader in);
  void take_reply(wire::Reader in);

  const Time timeout_;
  wire::SessionId session_ = 0;
  std::string password_;
  Zxid last_zxid_ = 0;
  bool may_have_closed_ = false;
  uint64_t attempts_ = 0;

  // The connection's.
  std::shared_ptr<Socket> socket_;
  Machine* machine_ = nullptr;
  uint64_t life_ = 0;
  bool is_connected_ = false;
  bool is_leaving_ = false;
  bool has_dozed_ = false;
  Time heard_at_{};
  Time sent_at_{};
  int32_t xid_ = 0;
  wire::Buffer in_;
  wire::Buffer out_;
  std::deque<Pending> pending_;
};

}  // namespace qfs::sim
