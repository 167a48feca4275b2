#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "quorum/server/loop.h"

namespace qfs::server {

// A thread that runs blocking jobs in order, and reports each to the loop.
class Lane {
 public:
  Lane(Loop& loop, const char* name);
  ~Lane() { stop(); }

  void run(Task work, Task done = {});
  void stop();  // After the jobs that it has been given.

 private:
  struct Job {
    Task work;
    Task done;
  };

  void serve();

  Loop& loop_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace qfs::server
