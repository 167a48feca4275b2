#include "quorum/server/client_sockets.h"

namespace qfs::server {
namespace {

constexpr size_t kWordSize = 4;
constexpr auto kLingerTime = std::chrono::seconds(10);

}  // namespace

// Tells a four-letter word from the length of a session's first frame.
class LocalSockets::Connection final : public Stream {
 public:
  Connection(LocalSockets& owner, ClientId id, Descriptor socket)
      : Stream(owner.loop_, std::move(socket), Appetite::kFairShare), owner_(owner), id_(id) {}

  bool has_spoken() const { return has_spoken_; }

 private:
  void on_bytes(std::string_view bytes) override {
    if (has_spoken_) return owner_.events_.on_sent(id_, bytes);
    const char first = word_.empty() ? bytes[0] : word_[0];
    if (first >= 'a' && first <= 'z') return take_word(bytes);
    has_spoken_ = true;
    owner_.events_.on_opened(id_, tls() != nullptr ? tls()->peer_subject().value_or("") : "");
    if (!is_closing()) owner_.events_.on_sent(id_, bytes);
  }

  void take_word(std::string_view bytes) {
    if (word_.size() == kWordSize) return;
    word_ += bytes.substr(0, kWordSize - word_.size());
    if (word_.size() < kWordSize) return;
    pause(true);  // The answer is owed even if the asker has closed its half.
    owner_.events_.on_word(id_, word_);
  }

  void on_room() override { owner_.events_.on_writable(id_); }
  void on_end(const std::string& why) override { owner_.end(id_, why); }

  LocalSockets& owner_;
  ClientId id_;
  std::string word_;
  bool has_spoken_ = false;
};

LocalSockets::LocalSockets(Loop& loop, ClientEvents& events, SocketOptions options)
    : loop_(loop), events_(events), options_(options) {}

LocalSockets::~LocalSockets() = default;

Stream* LocalSockets::find(ClientId client) {
  const auto found = connections_.find(client);
  return found == connections_.end() ? nullptr : found->second.get();
}

void LocalSockets::adopt(ClientId client, Descriptor socket, Transport transport) {
  auto connection = std::make_unique<Connection>(*this, client, std::move(socket));
  if (!connection->is_watched()) {
    return loop_.post([this, client] { end(client, "the kernel cannot watch more sockets"); });
  }
  if (transport != Transport::kPlain) {
    connection->accept_tls(options_.certificates->for_accepting(), transport == Transport::kTls);
  }
  connections_.emplace(client, std::move(connection));
  opening_.push_back({Clock::now() + options_.handshake_timeout, client});
}

size_t LocalSockets::send(ClientId client, std::string_view bytes) {
  Stream* stream = find(client);
  return stream == nullptr ? bytes.size() : stream->write_some(bytes);
}

void LocalSockets::pause(ClientId client, bool paused) {
  if (Stream* stream = find(client)) stream->pause(paused);
}

void LocalSockets::close(ClientId client, std::string_view last_bytes) {
  Stream* stream = find(client);
  if (stream == nullptr) return;
  stream->write(last_bytes);
  stream->close();
  closing_.push_back({Clock::now() + kLingerTime, client});
}

void LocalSockets::tick() {
  const auto now = Clock::now();
  for (; !opening_.empty() && opening_.front().time <= now; opening_.pop_front()) {
    const auto found = connections_.find(opening_.front().client);
    if (found == connections_.end()) continue;
    if (found->second->has_spoken() || found->second->is_closing()) continue;
    end(found->first, "no handshake within handshakeTimeoutMs");
  }
  for (; !closing_.empty() && closing_.front().time <= now; closing_.pop_front()) {
    if (connections_.contains(closing_.front().client)) end(closing_.front().client, "");
  }
}

void LocalSockets::end(ClientId client, std::string_view why) {
  connections_.erase(client);
  events_.on_ended(client, why);
}

}  // namespace qfs::server
