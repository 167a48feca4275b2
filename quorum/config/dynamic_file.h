#pragma once

#include <filesystem>
#include <string_view>

#include "quorum/config/properties.h"

namespace qfs::config {

// Saves the text of /zookeeper/config as `zoo.cfg.dynamic.VERSION`, and points zoo.cfg at it in
// place of its server lines, which stay in `zoo.cfg.bak`. A text that lacks member `id` is not
// saved, since that member could not start from it. Blocks on the disk.
Result<> save_dynamic_file(const std::filesystem::path& zoo_cfg, std::string_view text, int64_t id);

}  // namespace qfs::config
