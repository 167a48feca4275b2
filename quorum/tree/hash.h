#pragma once

#include <array>
#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <string_view>

namespace qfs::tree {

// The same on every machine and in every release: digests are made of it.
uint64_t stable_hash(std::string_view bytes, uint64_t seed = 0);

template <class... Numbers>
uint64_t stable_hash_of(Numbers... numbers) {
  const std::array words{boost::endian::native_to_little(static_cast<uint64_t>(numbers))...};
  return stable_hash({reinterpret_cast<const char*>(words.data()), sizeof(words)});
}

// Keyed afresh in each process, so that clients cannot choose names that collide. It may decide
// where something is kept, and never an output.
uint64_t secret_hash(std::string_view bytes, uint32_t scope = 0);

}  // namespace qfs::tree
