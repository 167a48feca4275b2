#pragma once

// An Asio loop that works in turns: all ready sockets, then all posted tasks, then end_turn().
//
// The busy sockets are in an epoll set of their own, which Asio waits on as one descriptor. Asio's
// own reads would need a buffer for each socket, and a second system call to learn that it is dry.

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "protocol/wire/buffer.h"
#include "quorum/server/descriptor.h"

namespace boost::asio {
class io_context;
}

namespace qfs::server {

using Clock = std::chrono::steady_clock;
using Task = std::function<void()>;

// Carries tasks to a loop from any thread. It may outlive the loop.
class Mailbox {
 public:
  Mailbox();
  void post(Task task);

 private:
  friend class Loop;
  Descriptor bell_;
  std::mutex mutex_;
  std::vector<Task> tasks_;
};

class Loop {
 public:
  class Watcher {
   public:
    virtual void on_ready(uint32_t epoll_events) = 0;  // May be spurious.

   protected:
    ~Watcher() = default;
  };

  // Shared by all of the loop's sockets, so that an idle one holds no memory.
  struct Scratch {
    std::span<char> received;
    wire::Buffer decrypted;
    wire::Buffer encrypted;
  };

  Loop();
  ~Loop();

  // Level-triggered. False if the kernel has no room.
  bool watch(int descriptor, Watcher& watcher, uint32_t epoll_events);
  void change(int descriptor, uint32_t epoll_events);
  void forget(int descriptor);  // Just before it is closed.

  const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }
  void post(Task task) { mailbox_->post(std::move(task)); }
  void on_stop_signal(Task task);  // SIGTERM and SIGINT.

  // A tick comes after its turn's input, so that a pause of this process is not taken for the
  // silence of another.
  void run(std::chrono::milliseconds period, const Task& tick, const Task& end_turn);
  void stop() { stopped_ = true; }

  // How much one client may be read in this turn.
  size_t fair_share() const { return fair_share_; }
  // TLS handshakes are slow, and a crowd of them in one turn would delay the heartbeats.
  bool admits_handshake() { return ++handshakes_ <= kHandshakesPerTurn; }
  Scratch& scratch() { return scratch_; }
  boost::asio::io_context& context();

 private:
  static constexpr size_t kHandshakesPerTurn = 8;

  void serve_sockets();
  void serve_mailbox();

  struct Asio;
  std::unique_ptr<Asio> asio_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  std::vector<Task> tasks_;
  std::vector<Watcher*> watchers_;  // By descriptor.
  std::unique_ptr<char[]> read_buffer_;
  Scratch scratch_;
  size_t fair_share_ = 0;
  size_t handshakes_ = 0;
  bool stopped_ = false;
};

}  // namespace qfs::server
