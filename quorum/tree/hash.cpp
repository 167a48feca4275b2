#include "quorum/tree/hash.h"

#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "protocol/wire/check.h"

namespace qfs::tree {
namespace {

// A whole random secret, since XXH3's public one has collisions that hold for every seed.
struct Key {
  Key() { QFS_CHECK(getentropy(this, sizeof(*this)) == 0); }

  std::array<char, XXH3_SECRET_SIZE_MIN> secret{};
  uint64_t scope_factor = 0;
};

}  // namespace

[[gnu::flatten]] uint64_t stable_hash(std::string_view bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

[[gnu::flatten]] uint64_t secret_hash(std::string_view bytes, uint32_t scope) {
  static const Key key;
  const uint64_t hash =
      XXH3_64bits_withSecret(bytes.data(), bytes.size(), key.secret.data(), key.secret.size());
  // Without the last step, one name in consecutive scopes would give evenly spaced hashes.
  const uint64_t scoped = hash + scope * (key.scope_factor | 1);
  return (scoped ^ scoped >> 32) * 0x9E3779B97F4A7C15U;
}

}  // namespace qfs::tree
