#pragma once

#include <memory>
#include <string>

#include "quorum/replica/host.h"
#include "quorum/server/net.h"

namespace spdlog {
class logger;
}

namespace qfs::server {

// One line for each change that this member's clients ask for, with Apache's fields.
class AuditLog {
 public:
  // An empty path means the server's own log.
  static Result<AuditLog> open(const std::string& path);

  void record(const replica::AuditRecord& record);
  void record_own(std::string_view operation);  // serverStart or serverStop.
  void flush();

 private:
  std::shared_ptr<spdlog::logger> logger_;
  bool has_unflushed_ = false;
};

}  // namespace qfs::server
