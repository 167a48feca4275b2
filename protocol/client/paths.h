#pragma once

#include "protocol/client/client.h"

namespace qfs::client {

// Creates the missing ones among `path` and its ancestors, without data and open to all.
void create_path(Client& client, const std::string& path, CreateMode mode,
                 std::function<void(Error)> done);

}  // namespace qfs::client
