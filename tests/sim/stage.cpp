#include "tests/sim/stage.h"

#include <algorithm>
#include <utility>

namespace qfs::sim {

void Stage::after(Time delay, Action action) {
  if (free_slots_.empty()) {
    free_slots_.push_back(actions_.size());
    actions_.emplace_back();
  }
  actions_[free_slots_.back()] = std::move(action);
  heap_.push_back({now_ + delay, scheduled_++, free_slots_.back()});
  free_slots_.pop_back();
  std::push_heap(heap_.begin(), heap_.end());
}

void Stage::step() {
  std::pop_heap(heap_.begin(), heap_.end());
  const Event event = heap_.back();
  heap_.pop_back();
  now_ = event.at;
  ++steps_;
  free_slots_.push_back(event.slot);
  std::exchange(actions_[event.slot], nullptr)();
}

void Stage::print(std::string_view line) const {
  fmt::print("{:10.6f} {}\n", std::chrono::duration<double>(now_).count(), line);
}

void Stage::violate(std::string what) {
  trace("VIOLATION: {}", what);
  if (violation_.empty()) violation_ = std::move(what);
}

void Pipe::send(Action on_arrival) {
  if (cut_) return;
  under_way_.push_back(std::move(on_arrival));
  stage_.after(stage_.between(latency_ / 2, latency_), [pipe = shared_from_this()] {
    ++pipe->arrived_;
    pipe->drain();
  });
}

void Pipe::hold(bool held) {
  if (std::exchange(held_, held) && !held) {
    stage_.after(stage_.spread(latency_, latency_ * 50),
                 [pipe = shared_from_this()] { pipe->drain(); });
  }
}

void Pipe::cut() {
  cut_ = true;
  under_way_.clear();
}

void Pipe::drain() {
  for (; !held_ && !cut_ && arrived_ > 0; --arrived_) {
    const Action action = std::move(under_way_.front());
    under_way_.pop_front();
    action();
  }
}

}  // namespace qfs::sim
