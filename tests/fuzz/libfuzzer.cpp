#include <spdlog/spdlog.h>

#include <algorithm>

#include "protocol/wire/check.h"
#include "tests/fuzz/target.h"

namespace {

qfs::fuzz::Target chosen_target() {
  spdlog::set_level(spdlog::level::off);
  const char* name = std::getenv("FUZZ_TARGET");
  const auto targets = qfs::fuzz::all_targets();
  const auto target =
      std::ranges::find(targets, name != nullptr ? name : "", &qfs::fuzz::Target::name);
  QFS_CHECK(target != targets.end());
  return *target;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const qfs::fuzz::Target target = chosen_target();
  target.feed({reinterpret_cast<const char*>(data), size});
  return 0;
}
