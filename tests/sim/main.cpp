#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "protocol/wire/text.h"
#include "tests/sim/world.h"

namespace {

using namespace qfs;

constexpr std::string_view kUsage = R"(usage: simulator [OPTION...]
  --seeds N       how many to run (1000)
  --first SEED    where to begin (1)
  --failures N    stop after this many (1)
  --trace SEED    replay one seed, and print all that happens
)";

constexpr uint64_t kReplayEvery = 100;

std::array<char, 128> last_words;
size_t last_words_size = 0;

// A broken invariant aborts the whole process.
void name_the_seed(int signal) {
  if (::write(STDOUT_FILENO, last_words.data(), last_words_size) < 0) ::_exit(1);
  std::raise(signal);
}

std::string run_seed(uint64_t seed, bool is_traced, sim::Tally& tally) {
  last_words_size = fmt::format_to_n(last_words.data(), last_words.size(),
                                     "seed {} fails: a member aborted\n", seed)
                        .size;
  const sim::Verdict verdict = sim::simulate(seed, is_traced, tally);
  sim::Tally unused;
  if (verdict.violation.empty() && seed % kReplayEvery == 0 &&
      sim::simulate(seed, false, unused).fingerprint != verdict.fingerprint) {
    return "a second run went another way";
  }
  return verdict.violation;
}

}  // namespace

int main(int argc, char** argv) {
  std::map<std::string_view, uint64_t> options{
      {"--seeds", 1000}, {"--first", 1}, {"--failures", 1}, {"--trace", 0}};
  for (int i = 1; i < argc; i += 2) {
    const auto value = wire::parse_number<uint64_t>(i + 1 < argc ? argv[i + 1] : "");
    if (!options.contains(argv[i]) || !value) {
      fmt::print(stderr, "{}", kUsage);
      return 2;
    }
    options[argv[i]] = *value;
  }
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  struct sigaction action{};
  action.sa_handler = name_the_seed;
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGABRT, SIGSEGV}) sigaction(signal, &action, nullptr);

  const bool is_traced = options["--trace"] != 0;
  const uint64_t first = options[is_traced ? "--trace" : "--first"];
  const uint64_t seeds = is_traced ? 1 : options["--seeds"];
  sim::Tally tally;
  uint64_t done = 0;
  uint64_t failures = 0;
  for (; done < seeds && failures < options["--failures"]; ++done) {
    const std::string violation = run_seed(first + done, is_traced, tally);
    if (violation.empty()) continue;
    ++failures;
    fmt::print("seed {} fails: {}\n", first + done, violation);
  }
  for (const auto& [path, count] : tally) fmt::print("{:>12} {}\n", count, path);
  fmt::print("{} seeds, {} failed\n", done, failures);
  return failures == 0 ? 0 : 1;
}
