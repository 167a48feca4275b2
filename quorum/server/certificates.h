#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "protocol/security/tls.h"
#include "quorum/server/net.h"

namespace qfs::server {

// TLS contexts that follow their files. Connections keep the one that they began with.
class Certificates {
 public:
  using Context = std::shared_ptr<const security::TlsContext>;

  // `name` is for messages. Null without options.
  static Result<std::unique_ptr<Certificates>> load(
      std::string name, const std::optional<security::TlsOptions>& options, bool also_dials);

  // Any thread.
  Context for_accepting() const;
  Context for_dialling() const;

  // Blocks on the disk. Files that do not load leave the present contexts in use.
  void reload_if_changed();

 private:
  std::string read_files() const;
  Result<> make_contexts();

  std::string name_;
  security::TlsOptions options_;
  bool also_dials_ = false;
  std::string files_;  // As last tried.
  mutable std::mutex mutex_;
  Context accepting_;
  Context dialling_;
};

}  // namespace qfs::server
