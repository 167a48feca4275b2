#pragma once

// The parts of load(). Each reports its errors through `keys`.

#include "quorum/config/config.h"
#include "quorum/config/keys.h"

namespace qfs::config {

void read_members(Keys& keys, const ReadFile& read_file, Config& config);
void read_security(Keys& keys, const ReadFile& read_file, Config& config);

Result<Keys> read_keys(const std::string& path, const ReadFile& read_file);

}  // namespace qfs::config
