#pragma once

#include <openssl/err.h>

#include <memory>
#include <string>

namespace qfs::security::openssl {

template <auto Release>
struct Releaser {
  void operator()(auto* object) const { Release(object); }
};

template <class T, auto Release>
using Owned = std::unique_ptr<T, Releaser<Release>>;

// The first cause in this thread's error queue, which is then emptied.
inline std::string take_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "unknown error" : reason;
}

}  // namespace qfs::security::openssl
