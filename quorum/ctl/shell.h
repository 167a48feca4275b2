#pragma once

#include "quorum/ctl/verb.h"

namespace qfs::ctl {

// Runs the lines of standard input in one session. A script gives the exit code of its first
// failure.
Outcome run_shell(Context& context);

}  // namespace qfs::ctl
