#pragma once

// Asio's thread, for what is not worth the core's time: signals and HTTP connections.

#include <memory>

#include "quorum/admin/http.h"
#include "quorum/server/loop.h"

namespace qfs::server {

class SideThread {
 public:
  // `stop` runs on `core` after SIGTERM or SIGINT.
  SideThread(Loop& core, Task stop);
  ~SideThread();

  // Pages are made on the core, one at a time.
  void serve_http(Descriptor listener, const admin::PageAt& page_at);

 private:
  struct Asio;
  Loop& core_;
  std::unique_ptr<Asio> asio_;
};

}  // namespace qfs::server
