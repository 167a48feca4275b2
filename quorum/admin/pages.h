#pragma once

// What the admin port answers. docs/monitoring.md lists the pages.

#include <string>
#include <string_view>

#include "quorum/admin/member.h"

namespace qfs::admin {

struct Page {
  unsigned status = 200;
  std::string body;
  std::string_view content_type = "text/plain; charset=utf-8";
};

Page admin_page(std::string_view path, Member& member);
Page metrics_page(std::string_view path, Member& member);  // Knows only /metrics.
Page command_page(std::string_view name, Member& member);  // An empty name lists them.

// Its role, or what it waits for.
std::string status_line(Member& member);

}  // namespace qfs::admin
