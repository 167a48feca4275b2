#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "protocol/security/tls.h"
#include "quorum/server/loop.h"

namespace qfs::server {

// One TCP connection, with or without TLS. It is read once a turn, and written to at once. Its
// callbacks come only from the loop, never from within a call.
class Stream : private Loop::Watcher {
 public:
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() { loop_.forget(socket_.get()); }

  // Before any bytes have passed. If TLS is not required, the first byte decides.
  void accept_tls(std::shared_ptr<const security::TlsContext> context, bool required);
  void dial_tls(const security::TlsContext& context, const std::string& host);
  const security::TlsStream* tls() const { return tls_.get(); }

  void write(std::string_view bytes);  // Keeps what the socket does not take.
  // Takes what the socket does. If that is not all, on_room() follows.
  size_t write_some(std::string_view bytes);
  void ask_for_room();
  void pause(bool paused);

  // Sends what is left, then waits for the other side to close, since closing with unread input
  // would reset the connection and could destroy the last reply. Only on_end() follows.
  void close();
  void cut(std::string why);  // Drops what is left. Only on_end() follows.

  bool is_watched() const { return is_watched_; }  // If not, no callback will ever come.
  bool is_closing() const { return closing_; }
  bool has_connected() const { return has_connected_; }

 protected:
  enum class Appetite : uint8_t { kFairShare, kAll };

  Stream(Loop& loop, Descriptor socket, Appetite appetite);

  virtual void on_bytes(std::string_view bytes) = 0;
  virtual void on_room() {}
  // `why` is empty after an orderly end. Only this one may destroy the stream.
  virtual void on_end(const std::string& why) = 0;

 private:
  void on_ready(uint32_t epoll_events) override;
  void receive();
  void decrypt(std::string_view bytes);
  size_t transmit(std::string_view bytes);
  void transmit_or_keep(std::string_view bytes);
  void flush();
  void update_interest();

  Loop& loop_;
  Descriptor socket_;
  std::shared_ptr<const security::TlsContext> offered_tls_;
  std::unique_ptr<security::TlsStream> tls_;
  wire::Buffer unsent_;
  std::string failure_;
  uint32_t interest_;
  Appetite appetite_;
  bool is_watched_;
  bool has_connected_ = false;
  bool paused_ = false;
  bool wants_room_ = false;
  bool closing_ = false;
  bool input_ended_ = false;
  bool broken_ = false;
};

}  // namespace qfs::server
