#pragma once

#include <span>

#include "quorum/ctl/verb.h"

namespace qfs::ctl {

using Words = std::vector<std::string>;

// Takes flags up to the first operand, which with all that follows becomes `command`.
Expected<Arguments> parse_leading_flags(const Words& words, std::span<const Flag> flags);

// Takes what follows a verb: its own flags, `shared` ones, and its operands, in any order.
Expected<Arguments> parse_arguments(const Words& words, const Verb& verb,
                                    std::span<const Flag> shared);

inline bool runs_command(const Verb& verb) { return verb.operands.ends_with("-- COMMAND..."); }

}  // namespace qfs::ctl
