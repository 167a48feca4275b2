#include "tests/sim/network.h"

namespace qfs::sim {

Network::Network(Stage& stage, const Plan& plan, Machines& machines)
    : stage_(stage), plan_(plan), machines_(machines) {
  keep_dialling();
}

void Network::keep_dialling() {
  dial();
  stage_.after(stage_.between(20ms, 150ms), [this] { keep_dialling(); });
}

void Network::dial() {
  for (Machine& low : machines_) {
    for (Machine& high : machines_) {
      if (low.id() < high.id()) dial(low, high);
    }
  }
}

void Network::dial(Machine& low, Machine& high) {
  Pair& pair = pairs_[low.id()][high.id()];
  const std::array lives{low.life(), high.life()};
  const bool is_wanted = low.wants_link_to(high) || high.wants_link_to(low);
  if (pair.link && pair.lives == lives) {
    if (!is_wanted) reset(low.id(), high.id());
    return;
  }
  if (low.replica() == nullptr || high.replica() == nullptr) return;
  if (blocks_[low.id()][high.id()] > 0 || blocks_[high.id()][low.id()] > 0) return;
  reset(low.id(), high.id());
  if (!is_wanted) return;

  const Time latency = stage_.between(plan_.link_latency / 4, plan_.link_latency);
  pair = {std::make_shared<Link>(Link{
              ++links_,
              {std::make_shared<Pipe>(stage_, latency), std::make_shared<Pipe>(stage_, latency)}}),
          lives};
  for (const auto& [from, to] : {std::pair(&low, &high), std::pair(&high, &low)}) {
    pair.link->from(from->id(), to->id())
        .send([from, to, from_life = from->life(), life = to->life(),
               weak = std::weak_ptr(pair.link)] {
          if (auto link = weak.lock()) to->link_up(life, *from, from_life, std::move(link));
        });
  }
}

void Network::reset(MemberId one, MemberId other) {
  const auto [low, high] = std::minmax(one, other);
  const Pair pair = std::exchange(pairs_[low][high], {});
  if (!pair.link) return;
  pair.link->broken = true;
  for (const size_t end : {0, 1}) {
    pair.link->pipes[end]->cut();
    stage_.after(
        stage_.spread(100us, 400ms),
        [&to = machine(end == 0 ? low : high), life = pair.lives[end], peer = end == 0 ? high : low,
         id = pair.link->id] { to.link_down(life, peer, id); });
  }
}

void Network::hold(MemberId from, MemberId to) {
  const Pair& pair = pairs_[std::min(from, to)][std::max(from, to)];
  if (pair.link) pair.link->from(from, to).hold(blocks_[from][to] > 0);
}

void Network::block(MemberId from, MemberId to) {
  ++blocks_[from][to];
  hold(from, to);
}

void Network::unblock(MemberId from, MemberId to) {
  blocks_[from][to] = std::max(blocks_[from][to] - 1, 0);
  hold(from, to);
}

void Network::unblock_all() {
  blocks_ = {};
  for (const Machine& from : machines_) {
    for (const Machine& to : machines_) hold(from.id(), to.id());
  }
}

}  // namespace qfs::sim
