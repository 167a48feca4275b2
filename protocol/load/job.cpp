#include "protocol/load/job.h"

#include <fmt/core.h>

namespace qfs::load {
namespace {

constexpr auto kSetUp = Meter::Until::kSetUp;

}  // namespace

bool Job::make_root() {
  const auto make = [&](Session& session, const std::string& path) {
    session.send(wire::Op::kCreate, wire::CreateRequest{path, "", nodes.acl()});
  };
  bool made = false;
  for_each(
      "create " + nodes.root(), kSetUp, 1, [&](Session& s, uint32_t) { make(s, nodes.root()); },
      [&](Session&, uint32_t, Reply& reply) { return made = reply.error == wire::Error::kOk; });
  for_each(
      "create a parent", kSetUp, shape.parents,
      [&](Session& session, uint32_t parent) { make(session, nodes.parent_path(parent)); },
      [&](Session&, uint32_t parent, Reply& reply) {
        std::string_view path;
        return reply.holds(path) && path == nodes.parent_path(parent);
      });
  return made;
}

Measurement Job::create_nodes(Meter::Until until) {
  const Template request = Template::create(nodes);
  return for_each(
      "create", until, shape.nodes,
      [&](Session& session, uint32_t node) { request.send(session, node); },
      [&](Session&, uint32_t node, Reply& reply) { return nodes.is_path(reply, node); });
}

void Job::prepare_nodes() {
  if (!options.reuse) create_nodes(kSetUp);
  fleet.sync();
}

void Job::remove_root() {
  fleet.sync();
  const std::vector<std::string> parents = children_of({nodes.root()});
  remove(children_of(parents));
  remove(parents);
  remove({nodes.root()});
}

std::vector<std::string> Job::children_of(const std::vector<std::string>& parents) {
  std::vector<std::string> paths;
  for_each(
      "getChildren", kSetUp, parents.size(),
      [&](Session& session, size_t parent) {
        session.send(wire::Op::kGetChildren, wire::PathAndWatch{parents[parent]});
      },
      [&](Session&, size_t parent, Reply& reply) {
        std::vector<std::string_view> names;
        if (!reply.holds(names)) return false;
        for (const auto name : names) paths.push_back(fmt::format("{}/{}", parents[parent], name));
        return true;
      });
  return paths;
}

void Job::remove(const std::vector<std::string>& paths) {
  for_each(
      "delete", kSetUp, paths.size(),
      [&](Session& session, size_t i) {
        session.send(wire::Op::kDelete, wire::PathAndVersion{paths[i]});
      },
      // An ephemeral may have gone with its session since it was listed.
      [](Session&, size_t, Reply& r) { return r.holds() || r.error == wire::Error::kNoNode; });
}

}  // namespace qfs::load
