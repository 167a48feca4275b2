#include <pthread.h>

#include <condition_variable>
#include <thread>

#include "protocol/wire/codec.h"
#include "quorum/server/client_sockets.h"

namespace qfs::server {
namespace {

// What the core may hand over for one client before it asks whether the socket has taken it all.
constexpr size_t kSendWindow = size_t{256} << 10;
// After this much from one client the thread waits to hear that the core wants more. Or a pause
// could come too late for a whole large request, from each of many clients.
constexpr size_t kReadWindow = size_t{64} << 10;
// A thread that is this far ahead of the core stops reading.
constexpr size_t kMaxBytesAhead = size_t{1} << 20;
constexpr auto kSweepPeriod = std::chrono::milliseconds(100);

enum class Command : uint8_t { kAdopt, kSend, kAskForRoom, kPause, kResume, kClose };
enum class Event : uint8_t { kWord, kOpened, kSent, kHeld, kWritable, kEnded };

// One turn's commands or events.
template <class Kind>
class Batch {
 public:
  void add(Kind kind, ClientId client, std::string_view bytes = {}) {
    wire::Writer(items_).write(kind, client, bytes);
  }
  size_t size() const { return items_.size(); }

  // Empties it. On `loop`, each item is given to `handle`.
  template <class Handle>
  void send_to(Loop& loop, Handle handle) {
    if (items_.empty()) return;
    loop.post([items = std::move(items_), handle] {
      for (wire::Reader reader(items.view()); !reader.rest().empty();) {
        const auto kind = reader.take<Kind>();
        const auto client = reader.take<ClientId>();
        handle(kind, client, reader.take<std::string_view>());
      }
    });
  }

 private:
  wire::Buffer items_;
};

class SocketThread final : public ClientSockets, private ClientEvents {
 public:
  SocketThread(Loop& core, ClientEvents& core_events, SocketOptions options)
      : core_(core), core_events_(core_events), sockets_(loop_, *this, options), thread_([this] {
          loop_.start(kSweepPeriod, [this] { sockets_.tick(); }, [this] { report(); });
          while (!loop_.has_stopped()) loop_.turn(Loop::Wait::kYes);
        }) {
    pthread_setname_np(thread_.native_handle(), "sockets");
  }

  ~SocketThread() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    caught_up_.notify_one();
    loop_.post([this] { loop_.stop(); });
    thread_.join();
  }

  // On the core's thread.

  void adopt(ClientId client, Descriptor socket, Transport transport) override {
    flows_.try_emplace(client);
    wire::Buffer details;
    wire::Writer(details).write(socket.release(), transport);
    commands_.add(Command::kAdopt, client, details.view());
  }

  size_t send(ClientId client, std::string_view bytes) override {
    const auto flow = flows_.find(client);
    if (flow == flows_.end()) return bytes.size();
    size_t& window = flow->second.send_window;
    const size_t taken = std::min(bytes.size(), window);
    if (taken == 0) return 0;
    commands_.add(Command::kSend, client, bytes.substr(0, taken));
    window -= taken;
    if (window == 0) commands_.add(Command::kAskForRoom, client);
    // One buffer for a whole crowd's replies would be huge, and malloc would keep its like.
    if (commands_.size() >= kSendWindow) end_turn();
    return taken;
  }

  void pause(ClientId client, bool paused) override {
    if (const auto flow = flows_.find(client); flow != flows_.end())
      flow->second.is_paused = paused;
    commands_.add(paused ? Command::kPause : Command::kResume, client);
  }

  void close(ClientId client, std::string_view last_bytes) override {
    commands_.add(Command::kClose, client, last_bytes);
  }

  void end_turn() override {
    commands_.send_to(loop_, [this](auto... item) { obey(item...); });
  }

 private:
  struct Flow {
    size_t send_window = kSendWindow;
    bool is_paused = false;
  };

  void deliver(Event event, ClientId client, std::string_view bytes) {
    core_.note_input(bytes.size());
    switch (event) {
      case Event::kWord: return core_events_.on_word(client, bytes);
      case Event::kOpened: return core_events_.on_opened(client, bytes);
      case Event::kSent: return core_events_.on_sent(client, bytes);
      case Event::kHeld:
        if (!flows_.at(client).is_paused) commands_.add(Command::kResume, client);
        return;
      case Event::kWritable:
        flows_.at(client).send_window = kSendWindow;
        return core_events_.on_writable(client);
      case Event::kEnded: flows_.erase(client); return core_events_.on_ended(client, bytes);
    }
  }

  void acknowledge(size_t size) {
    {
      const std::lock_guard lock(mutex_);
      bytes_ahead_ -= size;
    }
    caught_up_.notify_one();
  }

  // On its own thread.

  void obey(Command command, ClientId client, std::string_view bytes) {
    if (command == Command::kAdopt) {
      wire::Reader details(bytes);
      Descriptor socket(details.take<int>());
      return sockets_.adopt(client, std::move(socket), details.take<Transport>());
    }
    Stream* stream = sockets_.find(client);
    if (stream == nullptr) return;
    if (command == Command::kSend) return stream->write(bytes);
    if (command == Command::kAskForRoom) return stream->ask_for_room();
    if (command == Command::kClose) return sockets_.close(client, bytes);
    stream->pause(command == Command::kPause);
  }

  void report() {
    const size_t size = events_.size();
    if (size == 0) return;
    {
      std::unique_lock lock(mutex_);
      caught_up_.wait(lock, [&] { return stopping_ || bytes_ahead_ < kMaxBytesAhead; });
      bytes_ahead_ += size;
    }
    events_.send_to(core_, [this](auto... item) { deliver(item...); });
    core_.post([this, size] { acknowledge(size); });
  }

  void on_word(ClientId client, std::string_view word) override {
    events_.add(Event::kWord, client, word);
  }
  void on_opened(ClientId client, std::string_view subject) override {
    events_.add(Event::kOpened, client, subject);
  }
  void on_sent(ClientId client, std::string_view bytes) override {
    events_.add(Event::kSent, client, bytes);
    size_t& read = read_since_held_[client];
    read += bytes.size();
    if (read < kReadWindow) return;
    read = 0;
    sockets_.pause(client, true);
    events_.add(Event::kHeld, client);
  }
  void on_writable(ClientId client) override { events_.add(Event::kWritable, client); }
  void on_ended(ClientId client, std::string_view why) override {
    read_since_held_.erase(client);
    events_.add(Event::kEnded, client, why);
  }

  // The core's.
  Loop& core_;
  ClientEvents& core_events_;
  Batch<Command> commands_;
  boost::unordered_flat_map<ClientId, Flow> flows_;

  // Shared.
  std::mutex mutex_;
  std::condition_variable caught_up_;
  size_t bytes_ahead_ = 0;
  bool stopping_ = false;

  // Its own.
  Loop loop_;
  LocalSockets sockets_;
  Batch<Event> events_;
  boost::unordered_flat_map<ClientId, size_t> read_since_held_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<ClientSockets> start_socket_thread(Loop& loop, ClientEvents& events,
                                                   SocketOptions options) {
  return std::make_unique<SocketThread>(loop, events, options);
}

}  // namespace qfs::server
