#pragma once

#include <cstdio>
#include <cstdlib>

namespace qfs {

[[noreturn]] inline void invariant_broken(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
  std::abort();
}

}  // namespace qfs

// Holds in release builds too: stopping is safer than going on with state that cannot be trusted.
#define QFS_CHECK(condition) \
  ((condition) ? void() : ::qfs::invariant_broken(#condition, __FILE_NAME__, __LINE__))
