#pragma once

// What all parts of one run share: the clock, the events to come, chance, and the verdict.

#include <fmt/format.h>

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/random.h"

namespace qfs::sim {

using Time = std::chrono::microseconds;
using Action = std::function<void()>;
using Tally = std::map<std::string_view, uint64_t>;  // How often each rare path was reached.
using namespace std::chrono_literals;

class Stage {
 public:
  Stage(uint64_t seed, bool is_traced) : random(seed), is_traced_(is_traced) {}

  Time now() const { return now_; }
  void after(Time delay, Action action);
  void step();
  uint64_t steps() const { return steps_; }

  Time between(Time low, Time high) { return Time(random.between(low.count(), high.count())); }
  Time spread(Time low, Time high) { return Time(random.spread(low.count(), high.count())); }

  bool is_traced() const { return is_traced_; }
  template <class... Values>
  void trace(fmt::format_string<Values...> format, Values&&... values) const {
    if (is_traced_) print(fmt::format(format, std::forward<Values>(values)...));
  }

  template <class... Values>
  void require(bool holds, fmt::format_string<Values...> format, Values&&... values) {
    if (!holds) violate(fmt::format(format, std::forward<Values>(values)...));
  }
  const std::string& violation() const { return violation_; }  // The first.

  Random random;
  Tally tally;

 private:
  struct Event {
    Time at;
    uint64_t order;
    size_t slot;

    bool operator<(const Event& other) const {
      return at != other.at ? at > other.at : order > other.order;
    }
  };

  void print(std::string_view line) const;
  void violate(std::string what);

  const bool is_traced_;
  Time now_ = 1s;
  uint64_t scheduled_ = 0;
  uint64_t steps_ = 0;
  std::vector<Event> heap_;
  std::vector<Action> actions_;
  std::vector<size_t> free_slots_;
  std::string violation_;
};

// One direction of a TCP connection: late at times, but in order.
class Pipe : public std::enable_shared_from_this<Pipe> {
 public:
  Pipe(Stage& stage, Time latency) : stage_(stage), latency_(latency) {}

  void send(Action on_arrival);
  void hold(bool held);
  void cut();  // Loses all that is under way, and all that follows.

 private:
  void drain();

  Stage& stage_;
  Time latency_;
  std::deque<Action> under_way_;
  size_t arrived_ = 0;
  bool held_ = false;
  bool cut_ = false;
};

}  // namespace qfs::sim
