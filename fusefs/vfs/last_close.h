#pragma once

// FUSE sends FLUSH at every close(), and RELEASE after the last has already returned. To commit
// within the last close, the mount looks in /proc for descriptors that remain. A wrong "not last"
// only puts the commit off until RELEASE, so doubt is settled that way.

#include "fusefs/vfs/handle.h"

namespace qfs::vfs {

void note_opener(Handle& handle, pid_t thread, dev_t device);
bool is_last_close(Handle& handle, pid_t closer, dev_t device);

}  // namespace qfs::vfs
