#pragma once

// One connection between members. Each side's first frame is a Hello, the dialler's first. After
// that an empty frame is a ping, and any other belongs to the replica.

#include <boost/describe/class.hpp>

#include "quorum/consensus/types.h"
#include "quorum/server/net.h"
#include "quorum/server/stream.h"

namespace qfs::server {

using consensus::MemberId;

struct Hello {
  MemberId from = consensus::kNobody;
  MemberId to = consensus::kNobody;
  uint64_t process = 0;  // Drawn at each start.
  uint64_t serial = 0;   // Counts that process's hellos.
  std::string host;      // From the sender's own server line, as is the port.
  uint16_t port = 0;
  std::string refusal;  // In an answer: why there will be no link.
};
BOOST_DESCRIBE_STRUCT(Hello, (), (from, to, process, serial, host, port, refusal))

class PeerLink final : public Stream {
 public:
  class Owner {
   public:
    // It must take the link up, or close it.
    virtual void on_hello(PeerLink& link) = 0;
    virtual void on_frame(PeerLink& link, std::string_view payload) = 0;
    virtual void on_lost(PeerLink& link, const std::string& why) = 0;  // May destroy it.

   protected:
    ~Owner() = default;
  };

  // `dialled` is kNobody if the other side did.
  PeerLink(Loop& loop, Owner& owner, Descriptor socket, const Address& remote, MemberId dialled,
           size_t max_payload);

  void greet(const Hello& hello);
  void send(std::string_view frames);
  // Pings if it is time to. False if the other side has been silent for too long.
  bool tick(Clock::time_point now, Clock::duration silence_timeout);

  MemberId dialled() const { return dialled_; }
  const Address& remote() const { return remote_; }
  const Hello& hello() const { return hello_; }  // The other side's.

 private:
  void on_bytes(std::string_view bytes) override;
  void on_end(const std::string& why) override { owner_.on_lost(*this, why); }
  size_t take_frames(std::string_view bytes);
  void take_hello(std::string_view payload);

  Owner& owner_;
  Address remote_;
  MemberId dialled_;
  size_t max_payload_;
  Hello hello_;
  wire::Buffer partial_;
  bool is_greeted_ = false;
  bool has_heard_ = false;  // Since the last tick, as is the next.
  bool has_sent_ = false;
  Clock::time_point heard_at_ = Clock::now();
  Clock::time_point sent_at_ = heard_at_;
};

}  // namespace qfs::server
