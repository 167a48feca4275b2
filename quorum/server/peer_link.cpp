#include "quorum/server/peer_link.h"

#include <fmt/format.h>

#include "protocol/wire/codec.h"

namespace qfs::server {
namespace {

constexpr uint32_t kPeerMagic = 0x51465350;  // QFSP
constexpr uint32_t kPeerVersion = 1;         // Of the hello, and of the replica's messages.
constexpr size_t kMaxHelloSize = 4096;
constexpr size_t kRetainedPartialBytes = size_t{2} << 20;
constexpr std::string_view kPing{"\0\0\0\0", 4};
constexpr const char* kStranger = "it is no QuorumFS member, or sslQuorum is set on one side only";

}  // namespace

PeerLink::PeerLink(Loop& loop, Owner& owner, Descriptor socket, const Address& remote,
                   MemberId dialled, size_t max_payload)
    : Stream(loop, std::move(socket), Appetite::kAll),
      owner_(owner),
      remote_(remote),
      dialled_(dialled),
      max_payload_(max_payload) {}

void PeerLink::greet(const Hello& hello) {
  wire::Buffer frame;
  wire::Writer(frame).frame(kPeerMagic, kPeerVersion, hello);
  send(frame.view());
}

void PeerLink::send(std::string_view frames) {
  has_sent_ = true;
  write(frames);
}

bool PeerLink::tick(Clock::time_point now, Clock::duration silence_timeout) {
  if (std::exchange(has_heard_, false)) heard_at_ = now;
  if (std::exchange(has_sent_, false)) sent_at_ = now;
  if (is_greeted_ && now - sent_at_ >= silence_timeout / 8) send(kPing);
  // A new attempt finds a healed network sooner than the kernel's ever slower retries.
  const bool is_connecting = dialled_ != consensus::kNobody && !has_connected();
  return now - heard_at_ < (is_connecting ? silence_timeout / 4 : silence_timeout);
}

void PeerLink::on_bytes(std::string_view bytes) {
  // Only the frame that was cut is copied; the others are read where they lie.
  while (!partial_.empty() && !bytes.empty() && !is_closing()) {
    const size_t missing = wire::peek_frame(partial_.view(), max_payload_).size - partial_.size();
    partial_.append(bytes.substr(0, missing));
    bytes.remove_prefix(std::min(missing, bytes.size()));
    partial_.consume(take_frames(partial_.view()));
  }
  if (partial_.empty() && partial_.capacity() > kRetainedPartialBytes) partial_ = {};
  partial_.append(bytes.substr(take_frames(bytes)));
  has_heard_ = is_greeted_;  // A hello that trickles in gains no time.
}

size_t PeerLink::take_frames(std::string_view bytes) {
  size_t taken = 0;
  while (!is_closing()) {
    const wire::Frame frame =
        wire::peek_frame(bytes.substr(taken), is_greeted_ ? max_payload_ : kMaxHelloSize);
    if (frame.state == wire::Frame::State::kPartial) return taken;
    if (frame.state == wire::Frame::State::kTooLarge) {
      cut(is_greeted_ ? "a message is too large; is jute.maxbuffer the same on all members?"
                      : kStranger);
    } else if (!is_greeted_) {
      take_hello(frame.payload);
    } else if (!frame.payload.empty()) {
      owner_.on_frame(*this, frame.payload);
    }
    taken += frame.size;
  }
  return bytes.size();
}

void PeerLink::take_hello(std::string_view payload) {
  wire::Reader reader(payload);
  if (reader.take<uint32_t>() != kPeerMagic) return cut(kStranger);
  if (const auto version = reader.take<uint32_t>(); version != kPeerVersion) {
    return cut(fmt::format("it speaks version {} of the members' protocol, and this member {}",
                           version, kPeerVersion));
  }
  if (!reader.read(hello_) || hello_.from < 0) return cut(kStranger);
  is_greeted_ = true;
  owner_.on_hello(*this);
}

}  // namespace qfs::server
