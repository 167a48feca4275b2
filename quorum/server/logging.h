#pragma once

#include <spdlog/spdlog.h>

#include <string>
#include <string_view>

namespace qfs::server {

// To standard error, with priorities if that is the journal.
void start_logging();

// Whether a warning of this kind is due: one in ten seconds is.
bool is_warning_due(const void* kind);

// For what a stranger can cause at will, and so could fill a disk with.
template <class... Arguments>
void warn_sparingly(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  spdlog::log(
      is_warning_due(fmt::string_view(format).data()) ? spdlog::level::warn : spdlog::level::debug,
      format, std::forward<Arguments>(arguments)...);
}

}  // namespace qfs::server
