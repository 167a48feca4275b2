#include "tests/sim/ledger.h"

#include <algorithm>
#include <charconv>
#include <set>

namespace qfs::sim {
namespace {

std::vector<std::string> children_of(const tree::Tree& tree, std::string_view path) {
  wire::Buffer reply;
  tree.read({.rules = {.skip_acl = true}}, wire::Op::kGetChildren, path, reply);
  auto names = wire::Reader(reply.view()).take<std::vector<std::string>>();
  std::ranges::sort(names);
  return names;
}

void for_each_path(const tree::Tree& tree, const std::function<void(const std::string&)>& visit) {
  for (std::vector<std::string> paths{"/"}; !paths.empty();) {
    const std::string path = std::move(paths.back());
    paths.pop_back();
    visit(path);
    for (const std::string& name : children_of(tree, path)) {
      paths.push_back(fmt::format("{}/{}", path == "/" ? "" : path, name));
    }
  }
}

}  // namespace

uint64_t number_in(std::string_view text) {
  uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

std::string dump(const tree::Tree& tree) {
  wire::Buffer bytes;
  wire::Writer out(bytes);
  for_each_path(tree, [&](const std::string& path) {
    out.write(path, *tree.stat(path), tree.data(path), *tree.acl(path));
  });
  for (const tree::Session& session : tree.sessions()) {
    out.write(session.id, session.timeout_ms, session.generation);
  }
  return std::string(bytes.view());
}

uint64_t Ledger::begin_write(wire::SessionId session, uint64_t connection, bool is_queued) {
  writes_.push_back({session, connection, is_queued});
  return writes_.size() - 1;
}

void Ledger::write_failed(uint64_t number) {
  stage_.require(!writes_[number].version, "write {} failed, but had been seen", number);
  writes_[number].fate = Fate::kFailed;
}

void Ledger::saw(const Sighting& sighting) {
  const auto [key, version, at, made_at, value] = sighting;
  const std::string_view path = kRegisters[key];
  auto& versions = versions_[key];
  const auto place = versions.try_emplace(version, Version{at, at}).first;
  Version& known = place->second;
  if (made_at) {
    stage_.require(known.made_at.value_or(*made_at) == *made_at,
                   "version {} of {} was made at two zxids, {:x} and {:x}", version, path,
                   known.made_at.value_or(0), *made_at);
    known.made_at = made_at;
  }
  known.first_seen = std::min({known.first_seen, at, made_at.value_or(at)});
  known.last_seen = std::max(known.last_seen, at);
  stage_.require(known.made_at.value_or(0) <= known.first_seen,
                 "version {} of {} was seen before it was made", version, path);
  if (value) saw_value(sighting, known);

  const auto require_order = [&](auto older, auto newer) {
    stage_.require(older->second.last_seen < newer->second.first_seen,
                   "{} was taken to be at version {} at zxid {:x}, but had reached {} at {:x}",
                   path, older->first, older->second.last_seen, newer->first,
                   newer->second.first_seen);
  };
  if (place != versions.begin()) require_order(std::prev(place), place);
  if (std::next(place) != versions.end()) require_order(place, std::next(place));
}

void Ledger::saw_value(const Sighting& sighting, Version& known) {
  const uint64_t number = *sighting.value;
  stage_.require(known.value.value_or(number) == number, "version {} of {} has two values",
                 sighting.version, kRegisters[sighting.key]);
  known.value = number;
  Write& write = writes_.at(number);
  stage_.require(write.fate != Fate::kFailed, "write {} failed, but was seen", number);
  stage_.require(write.version.value_or(sighting.version) == sighting.version,
                 "write {} took effect twice", number);
  write.version = sighting.version;
}

void Ledger::saw_other_than(size_t key, int32_t version, Zxid at) {
  refusals_.push_back({key, version, at});
}

void Ledger::expect_version(size_t key, int32_t version) {
  expected_[key] = std::max(expected_[key], version);
}

bool Ledger::saw_tree(int64_t member, const tree::Tree& tree) {
  const Zxid zxid = tree.zxid();
  const auto [known, is_new] = digests_.try_emplace(zxid, tree.digest());
  stage_.require(known->second == tree.digest(), "m{}'s tree differs from another at zxid {:x}",
                 member, zxid);
  if (!is_new) return false;
  for (size_t key = 0; key < kRegisters.size(); ++key) {
    if (const auto stat = tree.stat(kRegisters[key])) {
      saw({key, stat->version, zxid, stat->mzxid, number_in(*tree.data(kRegisters[key]))});
    }
  }
  return std::exchange(frontier_, std::max(frontier_, zxid)) < zxid;
}

void Ledger::close(const tree::Tree& final_tree) {
  for (size_t key = 0; key < kRegisters.size(); ++key) {
    stage_.require(
        final_tree.stat(kRegisters[key]).value_or(wire::Stat()).version >= expected_[key],
        "a watch on {} fired without a change", kRegisters[key]);
  }
  for (const auto [key, version, at] : refusals_) {
    const auto known = versions_[key].find(version);
    stage_.require(known == versions_[key].end() || at < known->second.first_seen ||
                       at > known->second.last_seen,
                   "{} was at version {} at zxid {:x}, but a write that needed that was refused",
                   kRegisters[key], version, at);
  }
  check_queue(final_tree);
  check_ephemerals(final_tree);
}

// A name in the queue is its write's number, a dash, and the sequence number.
void Ledger::check_queue(const tree::Tree& tree) {
  std::vector<std::string> names = children_of(tree, kQueue);
  std::ranges::sort(names, {}, [](std::string_view name) { return name.substr(name.find('-')); });
  std::set<uint64_t> present;
  std::map<wire::SessionId, uint64_t> newest;
  for (const std::string& name : names) {
    const uint64_t number = number_in(name);
    const Write& write = writes_.at(number);
    stage_.require(present.insert(number).second, "write {} took effect twice", number);
    stage_.require(write.fate != Fate::kFailed, "write {} failed, but took effect", number);
    stage_.require(std::exchange(newest[write.session], number) <= number,
                   "write {} took effect after a later one of its session", number);
  }
  std::set<uint64_t> broken_off;
  for (uint64_t number = 1; number < writes_.size(); ++number) {
    const Write& write = writes_[number];
    if (!write.is_queued || write.fate == Fate::kFailed) continue;
    if (present.contains(number)) {
      stage_.require(!broken_off.contains(write.connection),
                     "write {} took effect, but an earlier one on its connection did not", number);
    } else {
      stage_.require(write.fate != Fate::kDone, "write {} was acknowledged, and is lost", number);
      broken_off.insert(write.connection);
    }
  }
}

void Ledger::check_ephemerals(const tree::Tree& tree) {
  for_each_path(tree, [&](const std::string& path) {
    const bool is_ephemeral = path == kLock || path.ends_with("/ephemeral");
    stage_.require(!is_ephemeral || tree.session(tree.stat(path)->ephemeral_owner) != nullptr,
                   "{} has outlived its session", path);
  });
}

}  // namespace qfs::sim
