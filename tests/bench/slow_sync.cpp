// Preloaded into a server, this makes its disk a slow one: every call that makes data durable takes
// 5 ms longer.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace {

void wait_for_disk() { std::this_thread::sleep_for(std::chrono::milliseconds(5)); }

void wait_if_synchronous(int file, int flags = 0) {
  const int status = fcntl(file, F_GETFL);
  if ((status >= 0 && (status & O_DSYNC) != 0) || (flags & (RWF_DSYNC | RWF_SYNC)) != 0) {
    wait_for_disk();
  }
}

}  // namespace

#define DELAYED(result, name, parameters, arguments, wait)                                 \
  extern "C" result name parameters {                                                      \
    static const auto real = reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name)); \
    wait;                                                                                  \
    return real arguments;                                                                 \
  }

DELAYED(int, fsync, (int file), (file), wait_for_disk())
DELAYED(int, fdatasync, (int file), (file), wait_for_disk())
DELAYED(ssize_t, pwrite, (int file, const void* data, size_t size, off_t at),
        (file, data, size, at), wait_if_synchronous(file))
DELAYED(ssize_t, pwrite64, (int file, const void* data, size_t size, off_t at),
        (file, data, size, at), wait_if_synchronous(file))
DELAYED(ssize_t, pwritev, (int file, const iovec* parts, int count, off_t at),
        (file, parts, count, at), wait_if_synchronous(file))
DELAYED(ssize_t, pwritev64, (int file, const iovec* parts, int count, off_t at),
        (file, parts, count, at), wait_if_synchronous(file))
DELAYED(ssize_t, pwritev2, (int file, const iovec* parts, int count, off_t at, int flags),
        (file, parts, count, at, flags), wait_if_synchronous(file, flags))
DELAYED(ssize_t, pwritev64v2, (int file, const iovec* parts, int count, off_t at, int flags),
        (file, parts, count, at, flags), wait_if_synchronous(file, flags))
