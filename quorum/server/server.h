#pragma once

#include "quorum/config/config.h"

namespace qfs::server {

// Runs one member until SIGTERM or SIGINT. An error means that it could not start. A member that
// cannot go on safely ends the process.
config::Result<> serve(const config::Config& config);

}  // namespace qfs::server
