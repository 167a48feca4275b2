#pragma once

// All that zoo.cfg, myid and the files that they name say. docs/configuration.md lists the keys.

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "protocol/security/sasl.h"
#include "protocol/security/tls.h"
#include "quorum/config/properties.h"
#include "quorum/replica/settings.h"

namespace qfs::config {

struct Endpoint {
  std::string host;   // Empty for all addresses.
  uint16_t port = 0;  // 0 if there is to be no such listener.

  bool operator==(const Endpoint&) const = default;
};

struct Clients {
  Endpoint plain;
  Endpoint secure;
  bool port_unification = false;  // The plain port takes TLS too.
  int backlog = -1;
  size_t max_per_address = 60;  // 0 for no limit, here and below.
  size_t max = 0;
  std::optional<size_t> threads;  // Otherwise by the number of cores.
  std::optional<security::TlsOptions> tls;
  std::optional<security::SaslServerOptions> sasl;
  std::set<std::string, std::less<>> sasl_super_users;
  std::string x509_super_user;
};

struct Peers {
  bool listen_on_all_addresses = false;
  bool admit_any_address = false;
  bool use_tls = false;           // For the links that this member dials.
  bool port_unification = false;  // It accepts links with and without TLS.
  bool verify_dialler_name = true;
  std::optional<security::TlsOptions> tls;
  std::chrono::milliseconds silence_timeout{4000};
};

struct Admin {
  Endpoint http{"127.0.0.1", 8080};
  bool port_is_default = true;
  std::string command_url = "/commands";
  Endpoint metrics;  // A port for /metrics alone.
  std::set<std::string, std::less<>> whitelist{"srvr"};

  bool allows(std::string_view word) const {
    return whitelist.contains(word) || whitelist.contains("*");
  }
};

struct Config {
  std::filesystem::path file;  // Empty without one.
  std::filesystem::path data_dir;
  std::filesystem::path log_dir;
  replica::Settings replica;
  Clients clients;
  Peers peers;
  Admin admin;
  std::string audit_file;  // Empty for the server's own log.
  std::string log_level = "info";
  int init_limit = 10;  // These two are only reported.
  int sync_limit = 5;
  std::vector<std::string> notes;  // For the operator, once, at the start.

  const wire::ServerLine* own_line() const;  // Null for a standalone server.
};

// The error starts with the path.
using ReadFile = std::function<Result<std::string>(const std::string& path)>;

// Touches the world only through `read_file`, and a keytab that a JAAS file names.
Result<Config> load(const std::filesystem::path& file, const ReadFile& read_file);
Result<Config> load(const std::filesystem::path& file);

// One server on 127.0.0.1:2181.
Config without_file(const std::filesystem::path& data_dir);

}  // namespace qfs::config
