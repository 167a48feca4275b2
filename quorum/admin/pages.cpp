#include "quorum/admin/pages.h"

#include <fmt/format.h>

namespace qfs::admin {
namespace {

using replica::Mode;

Page readiness(Member& member) {
  const Mode mode = member.replica().report().mode;
  const bool is_ready =
      mode != Mode::kNotServing && mode != Mode::kReadOnly && !member.host_report().is_stopping;
  return {is_ready ? 200U : 503U, status_line(member) + '\n'};
}

}  // namespace

Page admin_page(std::string_view path, Member& member) {
  const std::string& commands = member.config().admin.command_url;
  if (path == "/health") return {.body = "ok\n"};
  if (path == "/ready") return readiness(member);
  if (path == "/") return {.body = fmt::format("/health\n/ready\n/metrics\n{}\n", commands)};
  if (path == commands) return command_page("", member);
  if (path.starts_with(commands + '/')) {
    return command_page(path.substr(commands.size() + 1), member);
  }
  return metrics_page(path, member);
}

std::string status_line(Member& member) {
  const replica::Report report = member.replica().report();
  if (member.host_report().is_stopping) return "stopping";
  if (report.mode == Mode::kNotServing) return fmt::format("not serving: {}", report.waiting_for);
  return fmt::format("serving as {}; {} clients", replica::name_of(report.mode), report.clients);
}

}  // namespace qfs::admin
