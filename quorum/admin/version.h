#pragma once

#include <string>

namespace qfs::admin {

// In Apache's form, which tools parse. Clients choose features by the leading number.
const std::string& version();

}  // namespace qfs::admin
