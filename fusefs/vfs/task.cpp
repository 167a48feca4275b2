#include "fusefs/vfs/task.h"

namespace qfs::vfs {
namespace {

HookList<Waiter> woken;
bool resuming = false;

}  // namespace

void Signal::wake() { woken.splice(woken.end(), waiters_); }

void run_woken() {
  if (std::exchange(resuming, true)) return;
  while (!woken.empty()) {
    Waiter& waiter = woken.front();
    woken.pop_front();
    waiter.resume();
  }
  resuming = false;
}

void Background::spawn(Task<> task) {
  if (!task.running()) return;
  Slot& slot = slots_.emplace_front();
  slot.task = std::move(task);
  slot.owner = &slots_;
  slot.self = slots_.begin();
  slot.task.progress().finished.add(slot);
}

}  // namespace qfs::vfs
