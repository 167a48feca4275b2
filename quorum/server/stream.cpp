#include "quorum/server/stream.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <system_error>

namespace qfs::server {
namespace {

constexpr char kTlsHandshakeRecord = 0x16;
// Encrypted bytes cannot be handed back, so this is how many a full socket may leave with us.
constexpr size_t kEncryptedPiece = size_t{64} << 10;

bool would_block() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Stream::Stream(Loop& loop, Descriptor socket, Appetite appetite)
    : loop_(loop),
      socket_(std::move(socket)),
      interest_(EPOLLIN),
      appetite_(appetite),
      is_watched_(loop_.watch(socket_.get(), *this, interest_)) {}

void Stream::accept_tls(std::shared_ptr<const security::TlsContext> context, bool required) {
  if (required) {
    tls_ = std::make_unique<security::TlsStream>(*context);
  } else {
    offered_tls_ = std::move(context);
  }
}

void Stream::dial_tls(const security::TlsContext& context, const std::string& host) {
  tls_ = std::make_unique<security::TlsStream>(context, host);
  decrypt({});
}

void Stream::write(std::string_view bytes) {
  if (closing_) return;
  if (!tls_) return transmit_or_keep(bytes);
  wire::Buffer& encrypted = loop_.scratch().encrypted;
  for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), kEncryptedPiece))) {
    encrypted.clear();
    if (auto sent = tls_->send(bytes.substr(0, kEncryptedPiece), encrypted); !sent) {
      return cut(std::move(sent.error()));
    }
    transmit_or_keep(encrypted.view());
  }
}

size_t Stream::write_some(std::string_view bytes) {
  if (closing_) return bytes.size();
  size_t taken = tls_ || !unsent_.empty() ? 0 : transmit(bytes);
  while (tls_ && taken < bytes.size() && unsent_.empty()) {
    const std::string_view piece = bytes.substr(taken, kEncryptedPiece);
    write(piece);
    taken += piece.size();
  }
  if (taken < bytes.size()) ask_for_room();
  return taken;
}

void Stream::ask_for_room() {
  wants_room_ = true;
  update_interest();
}

// The kernel is told of a pause only if input arrives during it, which is rare.
void Stream::pause(bool paused) {
  paused_ = paused;
  if (paused) return;
  if (input_ended_ && !closing_) return cut(failure_);
  update_interest();
}

void Stream::close() {
  if (closing_) return;
  closing_ = true;
  paused_ = false;
  if (tls_) tls_->shut_down(unsent_);
  flush();
}

void Stream::cut(std::string why) {
  if (failure_.empty()) failure_ = std::move(why);
  closing_ = broken_ = true;
  unsent_ = {};
  shutdown(socket_.get(), SHUT_RDWR);  // The kernel then reports a hang-up.
}

void Stream::on_ready(uint32_t epoll_events) {
  const bool hung_up = (epoll_events & (EPOLLERR | EPOLLHUP)) != 0;
  if ((epoll_events & EPOLLOUT) != 0 && !hung_up) {
    flush();
    if (wants_room_ && unsent_.empty() && !closing_) {
      wants_room_ = false;
      on_room();
    }
    update_interest();
  }
  if (hung_up || ((epoll_events & EPOLLIN) != 0 && !paused_)) {
    receive();
  } else if (paused_) {
    update_interest();
  }
  // An owner that has paused the stream, or closed it, may still have something to say.
  const bool is_awaited = !hung_up && (paused_ || (closing_ && !unsent_.empty()));
  if (broken_ || (input_ended_ && !is_awaited)) on_end(std::string(failure_));
}

void Stream::receive() {
  const bool is_handshaking = offered_tls_ || (tls_ && !tls_->established());
  if (is_handshaking && appetite_ == Appetite::kFairShare && !loop_.admits_handshake()) return;
  const std::span<char> buffer = loop_.scratch().received;
  const size_t wanted = appetite_ == Appetite::kAll ? buffer.size() : loop_.fair_share();
  const ssize_t count = recv(socket_.get(), buffer.data(), wanted, 0);
  if (count < 0 && !would_block()) return cut(std::generic_category().message(errno));
  if (count == 0) {
    input_ended_ = true;
    update_interest();
  }
  if (count <= 0 || closing_ || input_ended_) return;
  loop_.note_input(count);
  const std::string_view bytes(buffer.data(), count);
  if (offered_tls_ && bytes[0] == kTlsHandshakeRecord) accept_tls(offered_tls_, true);
  offered_tls_ = nullptr;
  tls_ ? decrypt(bytes) : on_bytes(bytes);
}

void Stream::decrypt(std::string_view bytes) {
  Loop::Scratch& scratch = loop_.scratch();
  scratch.decrypted.clear();
  scratch.encrypted.clear();
  const auto received = tls_->receive(bytes, scratch.decrypted, scratch.encrypted);
  transmit_or_keep(scratch.encrypted.view());
  if (!scratch.decrypted.empty() && !closing_) on_bytes(scratch.decrypted.view());
  if (received) return;
  input_ended_ = true;
  if (received.error().starts_with("TLS")) failure_ = received.error();
  update_interest();
}

size_t Stream::transmit(std::string_view bytes) {
  if (broken_ || bytes.empty()) return bytes.size();
  const ssize_t count = send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  has_connected_ = has_connected_ || count > 0;
  if (count >= 0) return count;
  if (would_block()) return 0;
  cut(std::generic_category().message(errno));
  return bytes.size();
}

void Stream::transmit_or_keep(std::string_view bytes) {
  if (unsent_.empty()) bytes.remove_prefix(transmit(bytes));
  if (bytes.empty()) return;
  unsent_.append(bytes);
  update_interest();
}

void Stream::flush() {
  const size_t count = transmit(unsent_.view());
  if (broken_) return;
  unsent_.consume(count);
  if (unsent_.empty()) unsent_ = {};
  // If the input has ended too, no event but a hang-up would come.
  if (unsent_.empty() && closing_) shutdown(socket_.get(), input_ended_ ? SHUT_RDWR : SHUT_WR);
  update_interest();
}

void Stream::update_interest() {
  uint32_t wanted = 0;
  if (!paused_ && !input_ended_) wanted |= EPOLLIN;
  if (!unsent_.empty() || (wants_room_ && !closing_)) wanted |= EPOLLOUT;
  if (std::exchange(interest_, wanted) != wanted) loop_.change(socket_.get(), wanted);
}

}  // namespace qfs::server
