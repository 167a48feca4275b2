#include <fcntl.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

#include "fusefs/daemon/mount.h"
#include "fusefs/daemon/options.h"

namespace {

using qfs::daemon::Options;

constexpr int kUsageStatus = 2;

template <class Sink, class... Arguments>
void log_to(const char* pattern, Arguments... arguments) {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("quorumfs", std::make_shared<Sink>(arguments...)));
  spdlog::set_pattern(pattern);
}

// The variable is inherited, so it counts only if it describes our own standard error.
bool logs_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info{};
  return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
         stream == fmt::format("{}:{}", info.st_dev, info.st_ino);
}

class JournalPriority : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& out) override {
    std::string_view prefix = SD_INFO;
    if (message.level == spdlog::level::warn) prefix = SD_WARNING;
    if (message.level >= spdlog::level::err) prefix = SD_ERR;
    out.append(prefix);
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JournalPriority>();
  }
};

// Only the child returns. The parent exits once the child has written to the returned descriptor,
// or else as the child does.
int fork_and_await_readiness() {
  std::array<int, 2> ends{};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) {
    std::perror("quorumfs: cannot fork");
    std::exit(1);
  }
  close(ends[child == 0 ? 0 : 1]);
  if (child == 0) return ends[1];
  char byte = 0;
  if (read(ends[0], &byte, 1) == 1) _exit(0);
  waitpid(child, nullptr, 0);
  _exit(1);
}

void detach(int readiness) {
  setsid();
  log_to<spdlog::sinks::syslog_sink_st>("%v", "quorumfs", LOG_PID, LOG_DAEMON, false);
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(null, stream);
  close(null);
  if (write(readiness, "", 1) != 1) spdlog::warn("the command that started the mount has gone");
  close(readiness);
}

}  // namespace

int main(int argc, char** argv) {
  const auto options = qfs::daemon::parse_options(argc, argv);
  if (!options) {
    fmt::print(stderr, "quorumfs: {}\n", options.error());
    return kUsageStatus;
  }
  if (options->action != Options::Action::kMount) {
    std::fputs(options->action == Options::Action::kHelp ? qfs::daemon::kUsage
                                                         : "quorumfs " QUORUMFS_VERSION "\n",
               stdout);
    return 0;
  }

  std::signal(SIGPIPE, SIG_IGN);
  if (chdir("/") != 0) return 1;
  const int readiness = options->foreground ? -1 : fork_and_await_readiness();
  log_to<spdlog::sinks::stderr_sink_st>(options->foreground ? "%Y-%m-%d %T.%e %l: %v"
                                                            : "quorumfs: %v");
  if (options->foreground && logs_to_journal()) {
    auto formatter = std::make_unique<spdlog::pattern_formatter>();
    formatter->add_flag<JournalPriority>('*').set_pattern("%*%v");
    spdlog::set_formatter(std::move(formatter));
  }
  if (!options->foreground) spdlog::set_level(spdlog::level::err);
  const auto served = qfs::daemon::serve_mount(*options, [&] {
    if (!options->foreground) detach(readiness);
    spdlog::set_level(spdlog::level::info);
    spdlog::info("mounted {} on {}", options->servers, options->mountpoint);
    sd_notify(0, "READY=1");
  });
  if (!served) spdlog::error("{}", served.error());
  return served ? 0 : 1;
}
