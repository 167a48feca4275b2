#include <fcntl.h>
#include <unistd.h>

#include "quorum/ctl/commands.h"

int main(int argc, char** argv) {
  // A connection must not take the number of a closed standard stream, and then get its output.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  return static_cast<int>(qfs::ctl::run_program({argv + 1, argv + argc}));
}
