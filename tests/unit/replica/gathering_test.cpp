#include "quorum/replica/gathering.h"

#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <random>
#include <set>
#include <utility>
#include <vector>

namespace qfs::replica {
namespace {

using namespace std::chrono_literals;
using Time = Gathering::Time;

constexpr Time kSync = 1ms;

// A disk in simulated time, which asks a Gathering as the journal does.
class Disk {
 public:
  struct Write {
    Time at;
    size_t bytes = 100;
    int writer = 0;
    auto operator<=>(const Write&) const = default;
  };
  using Answer = std::function<void(const Write& write, Time now)>;

  explicit Disk(bool gathers = true) : gathers_(gathers) {}

  void expect(Write write) { coming_.insert(write); }

  // Gives the writes' mean latency, in syncs.
  double run(int writes, const Answer& answer) {
    Time total{};
    int answered = 0;
    while (answered < writes) {
      gather();
      const std::vector<Write> batch = std::exchange(waiting_, {});
      advance_to(now_ + kSync);
      gathering_.written(bytes_of(batch) + bytes_of(waiting_), now_ - kSync, now_);
      for (const Write& write : batch) {
        total += now_ - write.at;
        ++answered;
        answer(write, now_);
      }
    }
    return static_cast<double>(total.count()) / answered / static_cast<double>(kSync.count());
  }

  Time now() const { return now_; }

 private:
  static size_t bytes_of(const std::vector<Write>& writes) {
    return std::transform_reduce(writes.begin(), writes.end(), size_t{0}, std::plus(),
                                 std::mem_fn(&Write::bytes));
  }

  void gather() {
    if (waiting_.empty()) advance_to(coming_.begin()->at);
    while (const auto until = gathering_.wait_until(bytes_of(waiting_), now_)) {
      if (!gathers_) return;
      advance_to(coming_.empty() ? *until : std::min(*until, coming_.begin()->at));
    }
  }

  void advance_to(Time time) {
    now_ = time;
    while (!coming_.empty() && coming_.begin()->at <= now_) {
      waiting_.push_back(coming_.extract(coming_.begin()).value());
    }
  }

  bool gathers_;
  Gathering gathering_;
  std::multiset<Write> coming_;
  std::vector<Write> waiting_;
  Time now_{};
};

TEST(Gathering, ALoneWriterNeverWaits) {
  Disk disk;
  disk.expect({0ms});
  EXPECT_EQ(disk.run(1000, [&](auto&, Time now) { disk.expect({now + 50us}); }), 1);
}

TEST(Gathering, ALoneWriterOfUnevenSizesWaitsLessThanOnceInAHundred) {
  Disk disk;
  int waits = 0;
  disk.expect({0ms});
  disk.run(1000, [&](const Disk::Write& write, Time now) {
    waits += now - write.at > kSync ? 1 : 0;
    disk.expect({now + 50us, 10'100 - write.bytes});
  });
  EXPECT_LT(waits, 10);
}

double syncs_per_hand_off(Disk disk, int earlier_writes) {
  constexpr int kHandOffs = 200;
  enum : uint8_t { kRelease, kQueueAgain };
  disk.expect({0ms});
  // Uneven writes run up a debt, so the lock must be found by an occasional attempt.
  disk.run(earlier_writes, [&](const Disk::Write& write, Time now) {
    disk.expect({now + 50us, 1100 - write.bytes});
  });
  const auto hand_on = [&](const Disk::Write& write, Time now) {
    if (write.writer != kRelease) return;
    disk.expect({now + 50us, 120, kQueueAgain});
    disk.expect({now + 150us, 100, kRelease});
  };
  disk.run(2 * kHandOffs, hand_on);
  const Time begun = disk.now();
  disk.run(2 * kHandOffs, hand_on);
  return std::chrono::duration<double>(disk.now() - begun) / kSync / kHandOffs;
}

TEST(Gathering, ALockIsHandedOnInOneSync) {
  EXPECT_NEAR(syncs_per_hand_off(Disk(false), 100), 2.05, 0.01);
  for (int earlier = 100; earlier < 300; ++earlier) {
    EXPECT_LT(syncs_per_hand_off(Disk(), earlier), 1.2) << earlier;
  }
}

double latency_in_closed_loop(Disk disk, int writers) {
  for (int writer = 0; writer < writers; ++writer) disk.expect({writer * 37us, 100, writer});
  return disk.run(1000 * writers, [&](const Disk::Write& write, Time now) {
    disk.expect({now + 50us + write.writer * 5us, 100, write.writer});
  });
}

TEST(Gathering, WritersThatWaitForTheirRepliesShareASync) {
  for (const int writers : {2, 3, 7, 30}) {
    EXPECT_GT(latency_in_closed_loop(Disk(false), writers), 1.85) << writers;
    EXPECT_LT(latency_in_closed_loop(Disk(), writers), 1.3) << writers;
  }
}

Gathering after_demands(std::initializer_list<size_t> demands, Time begun = 0ms, Time ended = 1ms) {
  Gathering gathering;
  for (const size_t demand : demands) gathering.written(demand, begun, ended);
  return gathering;
}

TEST(Gathering, OneBurstIsNotWaitedForAgain) {
  EXPECT_EQ(after_demands({100, 100, 100, 1000}).wait_until(100, 1ms), std::nullopt);
  EXPECT_EQ(after_demands({100, 1000, 100, 1000}).wait_until(100, 1ms), 1500us);
}

TEST(Gathering, ADropInDemandCostsOneWait) {
  Gathering gathering = after_demands({1000, 1000, 1000, 1000});
  EXPECT_EQ(gathering.wait_until(100, 1ms), 1500us);
  EXPECT_EQ(gathering.wait_until(100, 1500us), std::nullopt);
  gathering.written(100, 1500us, 2500us);
  EXPECT_EQ(gathering.wait_until(100, 2500us), std::nullopt);
}

TEST(Gathering, WritersComeBackAfterTheCommitHoweverEarlyTheSyncWas) {
  Gathering gathering = after_demands({1000, 1000});
  gathering.committed(2ms);
  EXPECT_EQ(gathering.wait_until(500, 2100us), 2600us);
}

TEST(Gathering, WritersThatAreSlowToComeBackAreNotWaitedFor) {
  Gathering gathering = after_demands({1000, 1000});
  EXPECT_EQ(Gathering(gathering).wait_until(500, 1900us), 2ms);
  EXPECT_EQ(gathering.wait_until(500, 2ms), std::nullopt);
}

double latency_at_random(Disk disk, double writes_per_sync) {
  constexpr int kWrites = 20'000;
  std::seed_seq seed{1};
  std::mt19937 random(seed);
  std::exponential_distribution gap(writes_per_sync);
  Time at{};
  for (int i = 0; i < kWrites; ++i) {
    disk.expect({at += std::chrono::duration_cast<Time>(gap(random) * kSync)});
  }
  return disk.run(kWrites, [](auto&, Time) {});
}

TEST(Gathering, WritesAtRandomTimesLoseLittle) {
  for (const double rate : {0.01, 0.3, 1.0, 3.0, 10.0, 100.0}) {
    EXPECT_LT(latency_at_random(Disk(), rate), 1.02 * latency_at_random(Disk(false), rate)) << rate;
  }
}

TEST(Gathering, AStalledDiskLeadsToNoLongWait) {
  Gathering gathering = after_demands({1000, 1000}, 10s, 20s);
  EXPECT_EQ(gathering.wait_until(0, 20s), std::nullopt);
  EXPECT_EQ(gathering.wait_until(100, 20s), 20s + Gathering::kLongestWait);
  EXPECT_EQ(gathering.wait_until(200, 20s + 1ms), 20s + Gathering::kLongestWait);
  EXPECT_EQ(gathering.wait_until(200, 20s + Gathering::kLongestWait), std::nullopt);
}

}  // namespace
}  // namespace qfs::replica
