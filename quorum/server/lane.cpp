#include "quorum/server/lane.h"

#include <pthread.h>

namespace qfs::server {

Lane::Lane(Loop& loop, const char* name) : loop_(loop) {
  sem_init(&wanted_, 0, 0);
  thread_ = std::thread([this] { serve(); });
  pthread_setname_np(thread_.native_handle(), name);
}

Lane::~Lane() {
  stop();
  sem_destroy(&wanted_);
}

void Lane::run(Task work, Task done) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back({std::move(work), std::move(done)});
  }
  sem_post(&wanted_);
}

void Lane::stop() {
  if (!thread_.joinable()) return;
  sem_post(&wanted_);  // A call without a job.
  thread_.join();
}

void Lane::serve() {
  for (;;) {
    if (sem_wait(&wanted_) != 0) continue;  // A signal.
    std::unique_lock lock(mutex_);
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
