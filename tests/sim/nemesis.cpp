#include "tests/sim/nemesis.h"

#include <algorithm>

namespace qfs::sim {
namespace {

int64_t voters_in(const Plan& plan) {
  return std::ranges::count(plan.settings.servers, false, &wire::ServerLine::observer);
}

bool is_a_pair(const Plan& plan) { return voters_in(plan) == 2 && !plan.settings.reconfig; }

}  // namespace

using End = Machine::End;

Nemesis::Nemesis(Stage& stage, const Plan& plan, Machines& machines, Network& network,
                 Clients& clients, Wiretap& wiretap)
    : stage_(stage),
      plan_(plan),
      machines_(machines),
      network_(network),
      clients_(clients),
      wiretap_(wiretap),
      faults_{&Nemesis::upset_client} {
  Random& random = stage.random;
  for (const Fault fault :
       {&Nemesis::crash, &Nemesis::crash_while_writing, &Nemesis::crash_while_recovering,
        &Nemesis::black_out, &Nemesis::stop, &Nemesis::pause, &Nemesis::isolate, &Nemesis::split,
        &Nemesis::block_one_way, &Nemesis::reset_link, &Nemesis::move_clock, &Nemesis::fill_disk,
        &Nemesis::fail_sync, &Nemesis::upset_client, &Nemesis::transfer_leadership}) {
    if (random.one_in(3)) faults_.push_back(fault);
  }
  destroys_ = random.one_in(3);
  if (destroys_)
    faults_.insert(faults_.end(), 2, random.one_in(2) ? &Nemesis::rot : &Nemesis::wipe);
  if (plan.settings.reconfig) faults_.insert(faults_.end(), 4, &Nemesis::reconfigure);
  // Ordinary moments are never seized.
  odds_ = {0,
           random.one_of<uint64_t>({0, 0, 3}),
           random.one_of<uint64_t>({0, 0, 2}),
           random.one_of<uint64_t>({0, 0, 2}),
           random.one_of<uint64_t>({0, 0, 30}),
           random.one_of<uint64_t>({0, 0, 20})};
  longest_ = random.one_of<Time>({300ms, 1500ms, 5s});
  stage_.after(stage_.between(0ms, 1s), [this] { keep_striking(); });
}

void Nemesis::keep_striking() {
  if (has_relented_) return;
  Random& random = stage_.random;
  Machine& victim =
      random.one_in(3) ? machines_[wiretap_.last_leader() - 1] : random.among(machines_);
  strike(random.among(faults_), victim);
  stage_.after(stage_.between(0ms, plan_.fault_interval), [this] { keep_striking(); });
}

void Nemesis::strike(Fault fault, Machine& victim) {
  if (!has_relented_ && victim.replica() != nullptr) (this->*fault)(victim);
}

void Nemesis::seize(Moment moment, Machine& machine) {
  Random& random = stage_.random;
  if (!random.one_in(odds_[static_cast<size_t>(moment)])) return;
  const Fault fault = random.one_of({&Nemesis::crash, &Nemesis::crash_while_writing,
                                     &Nemesis::isolate, &Nemesis::isolate, &Nemesis::black_out,
                                     destroys_ ? &Nemesis::wipe : &Nemesis::pause});
  const Time delay = random.one_in(2) ? 0us : stage_.spread(100us, 3 * plan_.disk_latency);
  stage_.after(delay, [this, fault, &machine] { strike(fault, machine); });
}

void Nemesis::relent() {
  stage_.trace("the faults end");
  has_relented_ = true;
  network_.unblock_all();
  for (Machine& machine : machines_) {
    machine.device.full = machine.disk_stalls = false;
    machine.device.changes_until_death.reset();
    machine.device.syncs_until_failure.reset();
    machine.down_time = {};
    machine.pause_until({});
    if (machine.life() > 0) machine.start();
  }
}

Time Nemesis::duration() {
  return stage_.random.one_in(4) ? stage_.spread(1ms, 100ms) : stage_.between(100ms, longest_);
}

End Nemesis::any_end() { return stage_.random.one_in(3) ? End::kExit : End::kPowerLoss; }

void Nemesis::crash(Machine& victim) {
  victim.down_time = duration();
  victim.end(any_end());
}

void Nemesis::crash_while_writing(Machine& victim) {
  victim.down_time = duration();
  victim.die_within(stage_.random.spread(1, 24) - 1, any_end());
}

void Nemesis::crash_while_recovering(Machine& victim) {
  crash(victim);
  victim.die_within(stage_.random.below(12), any_end());
}

void Nemesis::black_out(Machine& /*victim*/) {
  ++stage_.tally["all members lost power"];
  for (Machine& machine : machines_) {
    if (machine.replica() == nullptr) continue;
    machine.down_time = stage_.spread(10ms, 1s);
    machine.end(End::kPowerLoss);
  }
}

void Nemesis::stop(Machine& victim) {
  stage_.trace("m{} is asked to stop", victim.id());
  victim.down_time = duration();
  victim.stop_gently();
}

void Nemesis::pause(Machine& victim) {
  const Time time = duration();
  stage_.trace("m{} is paused for {} ms", victim.id(), time / 1ms);
  victim.pause_until(stage_.now() + time);
}

void Nemesis::block_for(Time time, MemberId from, MemberId to, bool resets) {
  if (from == to) return;
  stage_.trace("m{} cannot reach m{} for {} ms", from, to, time / 1ms);
  network_.block(from, to);
  if (resets) network_.reset(from, to);
  stage_.after(time, [this, from, to] { network_.unblock(from, to); });
}

void Nemesis::isolate(Machine& victim) {
  const Time time = duration();
  const bool resets = stage_.random.one_in(2);
  for (const Machine& other : machines_) {
    block_for(time, victim.id(), other.id(), resets);
    block_for(time, other.id(), victim.id(), false);
  }
}

// With three sides, the third one sees both of the others.
void Nemesis::split(Machine& /*victim*/) {
  const Time time = duration();
  const bool resets = stage_.random.one_in(3);
  const uint64_t count = stage_.random.between(2, 3);
  std::array<uint64_t, kMostMembers + 1> sides{};
  for (uint64_t& side : sides) side = stage_.random.below(count);
  for (const Machine& from : machines_) {
    for (const Machine& to : machines_) {
      if (sides[from.id()] + sides[to.id()] == 1) block_for(time, from.id(), to.id(), resets);
    }
  }
}

void Nemesis::block_one_way(Machine& victim) {
  const Time time = duration();
  const bool is_mute = stage_.random.one_in(2);
  for (const Machine& other : machines_) {
    if (stage_.random.one_in(3)) continue;
    block_for(time, is_mute ? victim.id() : other.id(), is_mute ? other.id() : victim.id(), false);
  }
}

void Nemesis::reset_link(Machine& victim) {
  network_.reset(victim.id(), stage_.random.among(machines_).id());
}

void Nemesis::move_clock(Machine& victim) {
  victim.wall_clock_offset = stage_.spread(1ms, 100h) * stage_.random.one_of({-1, 1});
}

void Nemesis::fill_disk(Machine& victim) {
  stage_.trace("m{}'s disk is full", victim.id());
  victim.device.full = true;
  stage_.after(duration(), [this, &victim] {
    if (victim.replica() != nullptr && victim.replica()->report().disk_full) {
      ++stage_.tally["log waited for room"];
    }
    stage_.trace("m{}'s disk has room", victim.id());
    victim.device.full = false;
  });
}

void Nemesis::fail_sync(Machine& victim) {
  victim.down_time = duration();
  victim.device.syncs_until_failure = stage_.random.below(8);
}

// The others must make a quorum without it, in whatever ensemble there may be. One that has never
// seen a commit is no help: with a wiped one it would found a new ensemble.
bool Nemesis::can_be_repaired(const Machine& victim) {
  const auto voters = voters_in(plan_);
  const auto unsound = std::ranges::count_if(machines_, [&](Machine& machine) {
    const consensus::Promises promises = machine.stored_promises();
    return &machine == &victim || machine.has_rot || !promises.whole || promises.ensemble == 0;
  });
  if (is_a_pair(plan_)) return unsound <= 1;  // The other holds it all.
  return voters >= 3 && unsound <= (plan_.settings.reconfig ? 1 : (voters - 1) / 2);
}

void Nemesis::rot(Machine& victim) {
  if (!can_be_repaired(victim)) return;
  Random& random = stage_.random;
  const MemoryDisk::Files& files = (random.one_in(2) ? victim.data() : victim.log()).files();
  if (files.empty()) return;
  const auto& [name, inode] =
      *std::next(files.begin(), static_cast<ptrdiff_t>(random.below(files.size())));
  const size_t used = inode->bytes.find_last_not_of('\0') + 1;
  if (used == 0) return;
  const size_t offset = random.below(used);
  stage_.trace("m{}'s {} rots at offset {}", victim.id(), name, offset);
  inode->bytes[offset] = static_cast<char>(inode->bytes[offset] ^ 1 << random.below(8));
  victim.has_rot = true;
  if (random.one_in(2)) crash(victim);
}

void Nemesis::wipe(Machine& victim) {
  if (!can_be_repaired(victim)) return;
  crash(victim);
  stage_.trace("m{} is wiped", victim.id());
  ++stage_.tally["member wiped"];
  if (is_a_pair(plan_)) wiretap_.forget_failed_candidacies(victim.id());
  const uint64_t part = stage_.random.below(4);
  if (part != 0) victim.data().wipe();
  if (part != 1) victim.log().wipe();
  victim.has_rot = part < 2 && plan_.separate_log;
}

void Nemesis::upset_client(Machine& /*victim*/) {
  Client& client = stage_.random.among(clients_);
  switch (stage_.random.below(5)) {
    case 0: return client.lose_packets();
    case 1: return client.stop_reading(duration());
    case 2: return client.vanish();
    default: return client.reset_connection();
  }
}

void Nemesis::transfer_leadership(Machine& /*victim*/) {
  stage_.random.among(clients_).transfer_leadership();
}

void Nemesis::reconfigure(Machine& /*victim*/) {
  Random& random = stage_.random;
  std::vector<wire::ServerLine> servers;
  for (const Machine& machine : machines_) {
    if (!random.one_in(3)) servers.push_back(server_line(machine.id(), random.one_in(8)));
  }
  const auto voters = std::ranges::count(servers, false, &wire::ServerLine::observer);
  if (voters >= (destroys_ ? 3 : 1)) random.among(clients_).reconfigure(servers);
}

}  // namespace qfs::sim
