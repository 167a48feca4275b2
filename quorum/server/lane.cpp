#include "quorum/server/lane.h"

#include <pthread.h>

namespace qfs::server {

Lane::Lane(Loop& loop, const char* name) : loop_(loop), thread_([this] { serve(); }) {
  pthread_setname_np(thread_.native_handle(), name);
}

void Lane::run(Task work, Task done) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back({std::move(work), std::move(done)});
  }
  changed_.notify_one();
}

void Lane::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Lane::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job.work();
    job.work = nullptr;  // What it held is released before the loop hears that it is over.
    if (job.done) loop_.post(std::move(job.done));
  }
}

}  // namespace qfs::server
