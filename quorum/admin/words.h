#pragma once

#include <string>
#include <string_view>

#include "quorum/admin/member.h"

namespace qfs::admin {

// The answer to a four-letter word; empty if there is no such word.
std::string answer_word(std::string_view word, Member& member);

}  // namespace qfs::admin
