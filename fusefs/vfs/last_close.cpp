#include "fusefs/vfs/last_close.h"

#include <algorithm>

namespace qfs::vfs {
namespace {

// Of the processes started since the open, this many of the first and of the last are looked at.
constexpr pid_t kHeirsAtEachEnd = 16;

bool is_other_writer(const Handle& other, const Handle& handle) {
  return &other != &handle && other.inode == handle.inode && other.writable() &&
         other.opener.order != 0 && !other.opener.has_closed && !other.released;
}

pid_t opening_process(Handle& handle) {
  if (handle.opener.process == 0) handle.opener.process = process_of(handle.opener.thread);
  return handle.opener.process;
}

// How many of a thread's descriptors of the file belong to other handles.
int explained_by_others(Handle& handle, pid_t thread, pid_t closer) {
  int explained = 0;
  bool earlier_remains = false;
  for (Handle* other : handle.inode->handles) {
    if (!is_other_writer(*other, handle)) continue;
    const bool earlier = other->opener.order < handle.opener.order;
    earlier_remains = earlier_remains || earlier;
    if (opening_process(*other) != opening_process(handle)) {
      explained += other->opener.thread == thread ? 1 : 0;
    } else if (!earlier && process_of(closer) == opening_process(handle)) {
      ++explained;
    }
  }
  return explained + (earlier_remains ? handle.opener.inherited : 0);
}

bool is_kept_open(Handle& handle, pid_t closer, dev_t device) {
  const FileIdentity file = handle.inode->identity(device);
  const auto is_ours = [&](const std::optional<Descriptors>& found, pid_t thread) {
    return found && found->writable > 0 &&
           found->writable > explained_by_others(handle, thread, closer);
  };
  const auto keeps_open = [&](pid_t thread) {
    return is_ours(count_descriptors(thread, file), thread);
  };
  const pid_t opener = handle.opener.thread;
  // A shell's first close follows its dup2, and is settled without reading all its descriptors.
  if (!handle.written && handle.inode->handles.size() == 1 &&
      writes_standard_output_to(opener, file))
    return true;
  const auto openers = count_descriptors(opener, file);
  // Blind, the best guess is the first close after a write: it never shows an empty value.
  if (!openers) return !handle.written;
  if (is_ours(openers, opener)) return true;
  if (closer != opener && (keeps_open(closer) || keeps_open(parent_process(closer)))) return true;

  // A child that another thread is just spawning has every descriptor, but only for a moment.
  const auto inherits = [&](pid_t heir) {
    return !(handle.written && share_memory(heir, opener)) && keeps_open(heir);
  };
  const pid_t first = handle.opener.newest_pid + 1;
  const pid_t last = newest_pid();
  const bool wrapped = last < first - 1;
  const pid_t early_end =
      wrapped ? first + kHeirsAtEachEnd : std::min(last + 1, first + kHeirsAtEachEnd);
  for (pid_t heir = first; heir < early_end; ++heir) {
    if (inherits(heir)) return true;
  }
  for (pid_t heir = last; heir > last - kHeirsAtEachEnd && heir >= (wrapped ? 1 : early_end);
       --heir) {
    if (inherits(heir)) return true;
  }
  return false;
}

}  // namespace

void note_opener(Handle& handle, pid_t thread, dev_t device) {
  static uint64_t opened = 0;
  handle.opener = {.order = ++opened, .thread = thread, .newest_pid = newest_pid()};
  const auto is_other = [&](const Handle* other) { return is_other_writer(*other, handle); };
  if (std::ranges::any_of(handle.inode->handles, is_other)) {
    const auto found = count_descriptors(thread, handle.inode->identity(device));
    handle.opener.inherited = found ? found->writable : 0;
  }
}

bool is_last_close(Handle& handle, pid_t closer, dev_t device) {
  handle.opener.has_closed = !is_kept_open(handle, closer, device);
  return handle.opener.has_closed;
}

}  // namespace qfs::vfs
