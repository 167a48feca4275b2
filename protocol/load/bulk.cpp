// Workloads that go once through a number of nodes.

#include <fmt/core.h>

#include <charconv>

#include "protocol/load/job.h"

namespace qfs::load {
namespace {

using namespace std::chrono_literals;

constexpr auto kDone = Meter::Until::kDone;
constexpr auto kShortTimeout = 4s;  // The least that the usual tickTime of 2 s allows.
constexpr auto kLongestLateness = 60s;

// Reads each node, whatever its version, and notes that version.
Measurement read_each(Job& job, const std::string& name, bool watch,
                      std::vector<int32_t>& versions) {
  const Template get = Template::get(job.nodes, watch);
  versions.resize(job.shape.nodes);
  return job.for_each(
      name, kDone, job.shape.nodes, [&](Session& s, uint32_t node) { get.send(s, node); },
      [&](Session&, uint32_t node, Reply& reply) {
        std::string_view data;
        wire::Stat stat;
        if (!reply.holds(data, stat)) return false;
        versions[node] = stat.version;
        return data == job.nodes.value(node, stat.version);
      });
}

// Gives each even node its next version, of `size(node)` bytes.
template <class Size>
Measurement resize_even_nodes(Job& job, const std::string& name, std::vector<int32_t>& versions,
                              const Size& size) {
  return job.for_each(
      name, kDone, (job.shape.nodes + 1) / 2,
      [&](Session& session, uint32_t half) {
        const uint32_t node = 2 * half;
        const std::string_view value = job.nodes.value(node, ++versions[node], size(node));
        session.send(wire::Op::kSetData, wire::SetDataRequest{job.nodes.path(node), value});
      },
      [&](Session&, uint32_t half, Reply& reply) {
        const uint32_t node = 2 * half;
        wire::Stat stat;
        return reply.holds(stat) && stat.version == versions[node] &&
               static_cast<uint32_t>(stat.data_length) == size(node);
      });
}

std::optional<uint32_t> node_at(Job& job, std::string_view path) {
  if (path.size() < Nodes::kDigits) return std::nullopt;
  uint32_t node = 0;
  std::from_chars(path.end() - Nodes::kDigits, path.end(), node, 16);
  if (node >= job.shape.nodes || path != job.nodes.path(node)) return std::nullopt;
  return node;
}

// Asks again and again how many children the only parent has, until it has none.
void await_expiry(Job& job, Session& observer, Time earliest) {
  const std::string parent = job.nodes.parent_path(0);
  uint32_t left = job.shape.nodes;
  Time next_look = Clock::now();
  const auto on_reply = [&](Session&, Reply& reply) {
    wire::Stat stat;
    if (!reply.holds(stat)) return job.fleet.fail_on(reply, "exists");
    left = stat.num_children;
    next_look = job.fleet.now() + 1ms;
    if (left < job.shape.nodes && job.fleet.now() < earliest) {
      job.fleet.fail("a session expired before its timeout");
    } else if (job.fleet.now() > earliest + kLongestLateness) {
      job.fleet.fail(fmt::format("{} ephemerals have outlived their sessions", left));
    }
  };
  job.fleet.run({.on_reply = on_reply}, [&] {
    if (observer.in_flight() > 0) return false;
    if (left == 0 || job.halted()) return true;
    if (job.fleet.now() >= next_look) observer.send(wire::Op::kExists, wire::PathAndWatch{parent});
    return false;
  });
}

}  // namespace

Report populate(Job& job) { return {job.create_nodes(kDone)}; }

Report scan(Job& job) {
  job.prepare_nodes();
  std::vector<int32_t> versions;
  return {read_each(job, "getData", false, versions)};
}

// Leaves the same tree as it found, by a way that tempts an allocator to leave holes.
Report churn(Job& job) {
  job.prepare_nodes();
  const uint32_t usual = job.nodes.value_size();
  const Template create = Template::create(job.nodes);
  std::vector<int32_t> versions;
  Report report{read_each(job, "getData", false, versions)};
  report.push_back(job.for_each(
      "delete", kDone, job.shape.nodes / 2,
      [&](Session& session, uint32_t half) {
        session.send(wire::Op::kDelete, wire::PathAndVersion{job.nodes.path(2 * half + 1)});
      },
      [](Session&, uint32_t, Reply& reply) { return reply.holds(); }));
  report.push_back(resize_even_nodes(job, "setData, other sizes", versions, [&](uint32_t node) {
    return static_cast<uint32_t>(uint64_t{node} * 7919 % (2 * usual + 1));
  }));
  report.push_back(job.for_each(
      "create", kDone, job.shape.nodes / 2,
      [&](Session& session, uint32_t half) { create.send(session, 2 * half + 1); },
      [&](Session&, uint32_t half, Reply& r) { return job.nodes.is_path(r, 2 * half + 1); }));
  report.push_back(resize_even_nodes(job, "setData", versions, [&](uint32_t) { return usual; }));
  return report;
}

Report watches(Job& job) {
  job.prepare_nodes();
  std::vector<int32_t> versions;
  Report report{read_each(job, "set watches", true, versions)};

  // A session changes the nodes that it watches, so each event is due before the change's reply.
  std::vector<bool> told(job.shape.nodes);
  const auto on_event = [&](Session& session, const wire::WatchEvent& event) {
    const auto node = node_at(job, event.path);
    if (!node || told[*node] || *node % job.shape.connections != session.index() ||
        event.type != wire::EventType::kDataChanged) {
      return job.fleet.fail(fmt::format("a wrong event came for {}", event.path));
    }
    told[*node] = true;
  };
  const Template set = Template::set(job.nodes);
  report.push_back(job.for_each(
      "fire watches", kDone, job.shape.nodes,
      [&](Session& session, uint32_t node) { set.send(session, node, versions[node] + 1); },
      [&](Session&, uint32_t node, Reply& reply) {
        return told[node] && job.nodes.is_stat(reply, versions[node] + 1);
      },
      {.on_event = on_event}));
  return report;
}

// Measures from the moment when the vanished sessions' timeout is over, until their last
// ephemeral is gone.
Report expiry(Job& job) {
  if (job.shape.parents != 1) job.fleet.fail("expiry needs exactly one parent");
  Fleet& fleet = job.fleet;
  fleet.close_all();
  uint32_t opened = 0;
  for (Session& session : fleet.sessions()) {
    fleet.open(session, kShortTimeout);
    fleet.run({.on_open = [&](Session&) { ++opened; }}, [&] { return opened > session.index(); });
  }
  fleet.add(1);
  const Template create = Template::create(job.nodes, wire::CreateMode::kEphemeral);
  job.for_each(
      "create", Meter::Until::kSetUp, job.shape.nodes,
      [&](Session& session, uint32_t node) { create.send(session, node); },
      [&](Session&, uint32_t node, Reply& reply) { return job.nodes.is_path(reply, node); });
  if (job.halted()) return {};

  const Time due = Clock::now() + fleet.sessions().front().timeout();
  fleet.sync();  // Also the last that the servers hear of the owners.
  for (uint32_t i = 0; i < job.shape.connections; ++i) fleet.drop(fleet.sessions()[i]);
  if (job.options.on_measuring) job.options.on_measuring();
  await_expiry(job, fleet.sessions().back(), due);
  if (job.halted()) return {};
  const Seconds late = fleet.now() - due;
  return {{"expire", job.shape.nodes, late, late, late, late}};
}

}  // namespace qfs::load
