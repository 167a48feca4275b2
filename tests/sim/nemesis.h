#pragma once

// Brings on the faults: some at random times, and some at the worst moments.

#include "tests/sim/client.h"
#include "tests/sim/wiretap.h"

namespace qfs::sim {

using Clients = std::deque<Client>;

class Nemesis {
 public:
  Nemesis(Stage& stage, const Plan& plan, Machines& machines, Network& network, Clients& clients,
          Wiretap& wiretap);

  void seize(Moment moment, Machine& machine);
  void relent();  // Ends every fault that can be ended.

 private:
  using Fault = void (Nemesis::*)(Machine&);

  void keep_striking();
  void strike(Fault fault, Machine& victim);
  Time duration();
  Machine::End any_end();
  void block_for(Time time, MemberId from, MemberId to, bool resets);
  bool can_be_repaired(const Machine& victim);

  void crash(Machine& victim);
  void crash_while_writing(Machine& victim);
  void crash_while_recovering(Machine& victim);
  void black_out(Machine& victim);
  void stop(Machine& victim);
  void pause(Machine& victim);
  void isolate(Machine& victim);
  void split(Machine& victim);
  void block_one_way(Machine& victim);
  void reset_link(Machine& victim);
  void move_clock(Machine& victim);
  void fill_disk(Machine& victim);
  void fail_sync(Machine& victim);
  void rot(Machine& victim);
  void wipe(Machine& victim);
  void upset_client(Machine& victim);
  void transfer_leadership(Machine& victim);
  void reconfigure(Machine& victim);

  Stage& stage_;
  const Plan& plan_;
  Machines& machines_;
  Network& network_;
  Clients& clients_;
  Wiretap& wiretap_;
  std::vector<Fault> faults_;
  std::array<uint64_t, static_cast<size_t>(Moment::kCount)> odds_{};
  Time longest_{};
  bool destroys_ = false;
  bool has_relented_ = false;
};

}  // namespace qfs::sim
