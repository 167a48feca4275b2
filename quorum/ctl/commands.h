#pragma once

#include "quorum/ctl/arguments.h"

namespace qfs::ctl {

// All verbs, in the order of the help.
const Verbs& all_verbs();

// Runs the words after the program's name.
Exit run_program(const Words& words);

// Runs one line of the shell.
Outcome run_in_shell(Context& context, const Words& words);

// Flushes the output, and prints a failure.
Exit report(const Outcome& outcome);

}  // namespace qfs::ctl
