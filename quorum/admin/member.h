#pragma once

// The running server, as four-letter words and the admin port see it.

#include <string>
#include <vector>

#include "quorum/config/config.h"
#include "quorum/replica/replica.h"

namespace qfs::admin {

struct Connection {
  replica::ClientId id = 0;
  std::string address;  // With the port.
  int64_t connected_at_ms = 0;
  bool on_secure_port = false;
};

struct HostReport {
  replica::Time uptime{};
  uint16_t client_port = 0;  // A reconfig may have moved it.
  uint64_t connections_refused = 0;
  size_t peer_links = 0;
  bool is_stopping = false;
};

class Member {
 public:
  virtual const config::Config& config() const = 0;
  virtual replica::Replica& replica() = 0;
  virtual std::vector<Connection> connections() const = 0;  // By id.
  virtual size_t connection_count() const = 0;
  virtual HostReport host_report() const = 0;
  virtual replica::Time now() = 0;
  virtual int64_t wall_time_ms() = 0;

 protected:
  ~Member() = default;
};

}  // namespace qfs::admin
