#pragma once

#include <cstdint>
#include <set>

#include "fusefs/vfs/task.h"

namespace qfs::vfs {

// Work under way, so that others can wait for what began before them and no longer.
class InFlight {
 public:
  class Ticket {
   public:
    explicit Ticket(InFlight& owner) : owner_(owner), number_(owner.next_++) {
      owner_.numbers_.insert(number_);
    }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() {
      owner_.numbers_.erase(number_);
      owner_.ended_.wake();
    }

   private:
    InFlight& owner_;
    uint64_t number_;
  };

  bool empty() const { return numbers_.empty(); }

  Task<> earlier_ended() {
    const uint64_t first_later = next_;
    while (!numbers_.empty() && *numbers_.begin() < first_later) co_await ended_.next();
  }

 private:
  std::set<uint64_t> numbers_;
  uint64_t next_ = 0;
  Signal ended_;
};

}  // namespace qfs::vfs
