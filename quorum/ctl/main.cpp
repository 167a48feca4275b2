#include "quorum/ctl/commands.h"

int main(int argc, char** argv) {
  return static_cast<int>(qfs::ctl::run_program({argv + 1, argv + argc}));
}
