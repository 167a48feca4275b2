#pragma once

// What FUSE does not tell about a caller, read from /proc. Nothing here sends the mount a request.
// Every answer may be missing: the process may be in another pid namespace, or closed to us.

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace qfs::vfs {

// The kernel knows a file by one of two numbers, as a new file's changes when it is committed.
struct FileIdentity {
  dev_t device = 0;
  uint64_t number = 0;
  uint64_t former_number = 0;
};

struct Descriptors {
  int all = 0;
  int writable = 0;
};

// How many descriptors of the file the thread has.
std::optional<Descriptors> count_descriptors(pid_t thread, const FileIdentity& file);

bool writes_standard_output_to(pid_t thread, const FileIdentity& file);

pid_t process_of(pid_t thread);  // The thread itself if unknown.
pid_t parent_process(pid_t thread);
pid_t newest_pid();
// True of a child of vfork() or posix_spawn() and its parent, until the child runs its program.
bool share_memory(pid_t one, pid_t other);
bool is_exiting(pid_t thread);
// False if only signals such as SIGCHLD are pending, which are not meant to end anything.
bool has_urgent_signal(pid_t thread, bool stopping_is_urgent);
// Whether the thread is in an open() with O_EXCL.
bool is_creating_exclusively(pid_t thread);

}  // namespace qfs::vfs
