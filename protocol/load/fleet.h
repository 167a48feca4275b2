#pragma once

// Many sessions on one thread. All that a turn of the loop queues on a session goes out in one
// send, and the clock is read once for each receive.

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "protocol/load/meter.h"
#include "protocol/load/socket.h"
#include "protocol/wire/records.h"

namespace qfs::load {

inline constexpr std::chrono::milliseconds kSessionTimeout{30'000};

struct Reply {
  wire::Error error;
  wire::Reader body;

  // True if the request succeeded, and the body is exactly these values.
  template <class... Values>
  bool holds(Values&... values) {
    return error == wire::Error::kOk && body.read(values...) && body.rest().empty();
  }
};

class Session {
 public:
  Session(uint32_t index, std::vector<Session*>& unsent) : index_(index), unsent_(unsent) {}

  // Queues a request, and gives the place for its body.
  char* begin(wire::Op op, size_t body_size) {
    constexpr size_t kHeader = wire::RequestHeader::kEncodedSize;
    char* at = out().extend(sizeof(int32_t) + kHeader + body_size);
    at = wire::store(at, static_cast<int32_t>(kHeader + body_size));
    return wire::store(wire::store(at, xid_of(asked_++)), op);
  }
  template <class... Body>
  void send(wire::Op op, const Body&... body) {
    wire::Writer(out()).frame(wire::RequestHeader{xid_of(asked_++), op}, body...);
  }

  uint32_t index() const { return index_; }
  uint64_t in_flight() const { return asked_ - answered_; }
  bool is_open() const { return state_ == State::kOpen; }
  bool is_down() const { return state_ == State::kDown; }
  wire::SessionId id() const { return id_; }
  std::chrono::milliseconds timeout() const { return timeout_; }

 private:
  friend class Fleet;
  enum class State : uint8_t { kDown, kGreeting, kOpen, kClosing };

  // Negative ids are reserved, and 0 is never used.
  static int32_t xid_of(uint64_t request) { return static_cast<int32_t>(request & 0x3fffffff) + 1; }

  wire::Buffer& out() {
    if (!listed_) unsent_.push_back(this);
    listed_ = true;
    return out_;
  }

  uint32_t index_;
  std::vector<Session*>& unsent_;
  bool listed_ = false;
  bool pinged_ = false;
  State state_ = State::kDown;
  uint64_t asked_ = 0;
  uint64_t answered_ = 0;
  wire::Zxid last_zxid_ = 0;
  wire::Buffer in_;
  wire::Buffer out_;
  Socket socket_;
  Time heard_;
  Time sent_;
  size_t server_ = 0;
  wire::SessionId id_ = 0;
  std::string password_;
  std::chrono::milliseconds timeout_{0};
};

// What a phase of work does when something arrives. A reply, an event or a lost connection
// without a handler is a failure.
struct Handlers {
  std::function<void(Session&, Reply&)> on_reply;
  std::function<void(Session&, const wire::WatchEvent&)> on_event;
  std::function<void(Session&)> on_open;
  std::function<void(Session&)> on_closed;
  std::function<void(Session&)> on_lost;
};

class Fleet {
 public:
  Fleet(const Options& options, std::vector<Endpoint> servers);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  // Returns when the new sessions are open.
  void add(uint32_t count, std::chrono::milliseconds timeout = kSessionTimeout);
  // Returns when every session's server has all that was committed before.
  void sync();
  // Returns when all sessions are closed.
  void close_all();

  void open(Session& session, std::chrono::milliseconds timeout = kSessionTimeout);
  void resume_elsewhere(Session& session);
  void close(Session& session);
  // Vanishes without a word, as a crashed client does.
  void drop(Session& session);

  // Turns the loop until `done`, which is asked once a turn, or until something has failed.
  void run(const Handlers& handlers, const std::function<bool()>& done);
  bool all_answered() const;

  // Keeps the first cause.
  void fail(std::string cause);
  void fail_on(const Reply& reply, std::string_view request);
  bool failed() const { return !failure_.empty(); }
  const std::string& failure() const { return failure_; }

  std::deque<Session>& sessions() { return sessions_; }
  Time now() const { return now_; }

 private:
  void connect(Session& session);
  void flush();
  void wait();
  void receive(Session& session, bool hung_up);
  void take_frames(Session& session);
  void take_greeting(Session& session, std::string_view payload);
  void take_reply(Session& session, std::string_view payload);
  void take_unnumbered(Session& session, int32_t xid, Reply& reply);
  void lose(Session& session, std::string_view cause);
  void tend();

  const Options& options_;
  std::vector<Endpoint> servers_;
  int poller_;
  std::deque<Session> sessions_;
  std::vector<Session*> unsent_;
  const Handlers* handlers_ = nullptr;
  Time now_ = Clock::now();
  Time heard_ = now_;
  Time tended_ = now_;
  std::string failure_;
};

}  // namespace qfs::load
