#pragma once

// The links between members. They are TCP connections, so a lost packet shows as a delay or a
// reset.

#include "tests/sim/machine.h"

namespace qfs::sim {

using Machines = std::deque<Machine>;  // By id, from 1.

class Network {
 public:
  Network(Stage& stage, const Plan& plan, Machines& machines);

  void dial();  // Wherever a link is wanted and there is a way.
  void block(MemberId from, MemberId to);
  void unblock(MemberId from, MemberId to);
  void unblock_all();
  void reset(MemberId one, MemberId other);

 private:
  struct Pair {
    std::shared_ptr<Link> link;
    std::array<uint64_t, 2> lives{};  // Of the lower id, and of the higher.
  };

  Machine& machine(MemberId id) { return machines_[id - 1]; }
  void keep_dialling();
  void dial(Machine& low, Machine& high);
  void hold(MemberId from, MemberId to);

  Stage& stage_;
  const Plan& plan_;
  Machines& machines_;
  template <class T>
  using Table = std::array<std::array<T, kMostMembers + 1>, kMostMembers + 1>;
  Table<Pair> pairs_;
  Table<int> blocks_{};
  uint64_t links_ = 0;
};

}  // namespace qfs::sim
