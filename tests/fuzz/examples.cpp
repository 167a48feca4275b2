// Feeds each target its examples, whole and cut short, and saves them under a folder if one is
// named.

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <filesystem>
#include <fstream>

#include "tests/fuzz/target.h"

int main(int argc, char** argv) {
  spdlog::set_level(spdlog::level::off);
  for (const qfs::fuzz::Target& target : qfs::fuzz::all_targets()) {
    size_t count = 0;
    for (const std::string_view example : target.examples()) {
      for (size_t cut = 0; cut <= example.size(); cut += 1 + example.size() / 200) {
        target.feed(example.substr(0, example.size() - cut));
      }
      ++count;
      if (argc < 2) continue;
      const auto folder = std::filesystem::path(argv[1]) / target.name;
      std::filesystem::create_directories(folder);
      std::ofstream(folder / fmt::format("example-{}", count), std::ios::binary) << example;
    }
    fmt::print("{}: {} examples\n", target.name, count);
  }
}
