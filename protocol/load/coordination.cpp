// Workloads in which each request depends on an earlier answer.

#include <fmt/core.h>

#include "protocol/load/job.h"

namespace qfs::load {
namespace {

using namespace std::chrono_literals;

constexpr auto kReconnectPause = 1ms;
constexpr auto kLongestWait = 60s;

// The recipe of Curator and kazoo: queue as a sequential ephemeral, and watch the one before.
class LockRace {
 public:
  explicit LockRace(Job& job)
      : job_(job),
        meter_("lock hand-off", job.options, Meter::Until::kTimeIsUp),
        folder_(job.nodes.parent_path(0) + "/"),
        contenders_(job.shape.connections) {}

  Measurement run() {
    for (Session& session : job_.fleet.sessions()) enqueue(session);
    job_.fleet.run({.on_reply = [&](Session& session, Reply& reply) { advance(session, reply); },
                    .on_event = [&](Session& s, const wire::WatchEvent& e) { wake(s, e); }},
                   [&] {
                     meter_.tick(job_.fleet.now());
                     if (job_.fleet.now() - granted_at_ > kLongestWait) {
                       job_.fleet.fail("the lock is no longer handed on");
                     }
                     return !meter_.wants_more();
                   });
    return meter_.finish();
  }

 private:
  enum class Step : uint8_t { kQueueing, kListing, kWatching, kWaiting, kReleasing };
  struct Contender {
    Step step = Step::kQueueing;
    std::string name;
    std::string ahead;
  };

  void enqueue(Session& session) {
    contenders_[session.index()].step = Step::kQueueing;
    session.send(wire::Op::kCreate, wire::CreateRequest{folder_ + "lock-", "", job_.nodes.acl(),
                                                        wire::CreateMode::kEphemeralSequential});
  }

  void list(Session& session) {
    contenders_[session.index()].step = Step::kListing;
    const std::string_view parent(folder_.data(), folder_.size() - 1);
    session.send(wire::Op::kGetChildren, wire::PathAndWatch{parent});
  }

  void advance(Session& session, Reply& reply) {
    Contender& contender = contenders_[session.index()];
    std::string_view text;
    wire::Stat stat;
    if (contender.step == Step::kQueueing && reply.holds(text) && text.starts_with(folder_)) {
      contender.name = text.substr(folder_.size());
      list(session);
    } else if (contender.step == Step::kListing && reply.holds(queue_)) {
      take_or_watch(session, contender);
    } else if (contender.step == Step::kWatching && reply.error == wire::Error::kNoNode) {
      list(session);
    } else if (contender.step == Step::kWatching && reply.holds(text, stat)) {
      contender.step = Step::kWaiting;
    } else if (contender.step == Step::kReleasing && reply.holds()) {
      enqueue(session);
    } else {
      job_.fleet.fail_on(reply, "lock");
    }
  }

  void take_or_watch(Session& session, Contender& contender) {
    std::string_view ahead;
    for (const std::string_view name : queue_) {
      if (name < contender.name) ahead = std::max(ahead, name);
    }
    if (!ahead.empty()) {
      contender.step = Step::kWatching;
      contender.ahead.assign(folder_).append(ahead);
      return session.send(wire::Op::kGetData, wire::PathAndWatch{contender.ahead, true});
    }
    // Had anyone overtaken, the one overtaken would come by here later with a lower name.
    if (contender.name <= holder_) return job_.fleet.fail("the lock was granted out of turn");
    holder_ = contender.name;
    meter_.record(job_.fleet.now() - granted_at_);
    granted_at_ = job_.fleet.now();
    contender.step = Step::kReleasing;
    session.send(wire::Op::kDelete, wire::PathAndVersion{folder_ + contender.name});
  }

  void wake(Session& session, const wire::WatchEvent& event) {
    const Contender& contender = contenders_[session.index()];
    if (contender.step != Step::kWaiting || event.type != wire::EventType::kDeleted ||
        event.path != contender.ahead) {
      return job_.fleet.fail(fmt::format("a wrong event came for {}", event.path));
    }
    list(session);
  }

  Job& job_;
  Meter meter_;
  std::string folder_;
  std::vector<Contender> contenders_;
  std::vector<std::string_view> queue_;
  std::string holder_;
  Time granted_at_ = Clock::now();
};

// Changes node 0, which all sessions watch, and gives the time until the last has been told.
Clock::duration tell_all(Job& job, const Template& set, int32_t version) {
  Fleet& fleet = job.fleet;
  Session& writer = fleet.sessions().front();
  const std::string path(job.nodes.path(0));
  std::vector<bool> told(job.shape.connections);
  size_t untold = told.size();
  const Time start = Clock::now();
  Time end = start;

  const auto on_event = [&](Session& session, const wire::WatchEvent& event) {
    if (told[session.index()] || event.type != wire::EventType::kDataChanged ||
        event.path != path) {
      return fleet.fail(fmt::format("a wrong event came for {}", event.path));
    }
    told[session.index()] = true;
    --untold;
    end = fleet.now();
  };
  const auto on_reply = [&](Session&, Reply& reply) {
    if (!job.nodes.is_stat(reply, version)) fleet.fail_on(reply, "setData");
  };
  set.send(writer, 0, version);
  fleet.run({.on_reply = on_reply, .on_event = on_event}, [&] {
    if (fleet.now() - start > kLongestWait)
      fleet.fail(fmt::format("{} watches did not fire", untold));
    return untold == 0 && writer.in_flight() == 0;
  });
  return end - start;
}

}  // namespace

Report lock(Job& job) { return {LockRace(job).run()}; }

Report fan_out(Job& job) {
  job.prepare_nodes();
  const Template watch = Template::get(job.nodes, true);
  const Template set = Template::set(job.nodes);
  Meter meter("change told to all", job.options, Meter::Until::kTimeIsUp);
  for (int32_t version = 0; meter.wants_more() && !job.halted(); ++version) {
    job.for_each(
        "getData", Meter::Until::kSetUp, job.shape.connections,
        [&](Session& session, uint32_t) { watch.send(session, 0); },
        [&](Session&, uint32_t, Reply& reply) { return job.nodes.is_data(reply, 0, version); });
    if (job.halted()) break;
    meter.record(tell_all(job, set, version + 1));
    meter.tick(job.fleet.now());
  }
  return {meter.finish()};
}

Report sessions(Job& job) {
  Fleet& fleet = job.fleet;
  fleet.close_all();
  Meter meter("open and close", job.options, Meter::Until::kTimeIsUp);
  std::vector<Time> begun(job.shape.connections, Clock::now());
  size_t busy = begun.size();
  const auto on_closed = [&](Session& session) {
    meter.record(fleet.now() - std::exchange(begun[session.index()], fleet.now()));
    if (meter.wants_more()) return fleet.open(session);
    --busy;
  };
  for (Session& session : fleet.sessions()) fleet.open(session);
  fleet.run({.on_open = [&](Session& session) { fleet.close(session); }, .on_closed = on_closed},
            [&] {
              meter.tick(fleet.now());
              return busy == 0;
            });
  return {meter.finish()};
}

// One write after another, through lost connections. A write's latency runs from the answer
// before it, so the slowest is the longest time in which nothing could be written.
Report failover(Job& job) {
  if (job.shape.connections != 1) job.fleet.fail("failover needs exactly one connection");
  job.prepare_nodes();
  if (job.halted()) return {};
  Fleet& fleet = job.fleet;
  Session& session = fleet.sessions().front();
  const Template set = Template::set(job.nodes);
  Meter meter("setData", job.options, Meter::Until::kTimeIsUp);
  int32_t version = 0;
  int32_t unanswered = 0;  // Each of these writes may have been applied, or not.
  Time answered_at = Clock::now();
  Time lost_at;

  const auto write = [&](Session&) { set.send(session, 0, version + ++unanswered); };
  const auto on_reply = [&](Session&, Reply& reply) {
    wire::Stat stat;
    if (!reply.holds(stat)) return fleet.fail_on(reply, "setData");
    if (stat.version <= version || stat.version > version + unanswered) {
      return fleet.fail(
          fmt::format("version {} followed the acknowledged {}", stat.version, version));
    }
    version = stat.version;
    unanswered = 0;
    meter.record(fleet.now() - std::exchange(answered_at, fleet.now()));
    if (meter.wants_more()) write(session);
  };
  write(session);
  fleet.run(
      {.on_reply = on_reply, .on_open = write, .on_lost = [&](Session&) { lost_at = fleet.now(); }},
      [&] {
        meter.tick(fleet.now());
        if (fleet.now() - answered_at > kLongestWait) fleet.fail("writes have not resumed");
        if (session.is_down() && fleet.now() - lost_at >= kReconnectPause) {
          fleet.resume_elsewhere(session);
        }
        return unanswered == 0;
      });
  return {meter.finish()};
}

}  // namespace qfs::load
