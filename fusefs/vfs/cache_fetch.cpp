#include <algorithm>
#include <cerrno>
#include <deque>

#include "fusefs/vfs/cache.h"
#include "protocol/wire/path.h"

namespace qfs::vfs {

// getACL brings the Stat too, so one request is enough for a node that may be read.
Task<std::optional<Cache::Facts>> Cache::ask_facts(std::string path) {
  const auto answer = co_await session_.get_acl(path);
  co_return co_await facts_from(std::move(path), answer);
}

Task<std::optional<Cache::Facts>> Cache::facts_from(std::string path,
                                                    const Answer<client::NodeAcl>& answer) {
  if (answer) co_return Facts{answer->stat, session_.permissions().rights(answer->acl)};
  if (answer.error() == Error::kNoNode) co_return std::nullopt;
  if (answer.error() != Error::kNoAuth) co_await require(answer);
  const auto stat = co_await session_.exists(std::move(path));  // Older servers tell anyone.
  if (failed_with(stat, Error::kNoNode)) co_return std::nullopt;
  co_return Facts{stat.value_or(Stat()), Rights()};
}

// A request under way is as good as a new one: its reply follows every event seen so far.
void Cache::start_fetch(const NodePtr& node) {
  if (!std::exchange(node->fetching, true)) background_.spawn(fetch(node));
}

Task<> Cache::fetch(NodePtr node) {
  const std::string path = node->path();
  const auto facts = co_await attempt(ask_facts(path));
  node->fetching = false;
  if (node->path() != path) {
    start_fetch(node);  // It was renamed meanwhile.
  } else if (facts) {
    learn(node, *facts);
  }
  announcer_.advance();
  fetched_.wake();
}

Task<> Cache::freshen(NodePtr node) {
  if (node->is_live() && !is_fresh(*node)) {
    const Clock::time_point asked = Clock::now();
    start_fetch(node);
    while (node->fetching && node->checked < asked) co_await fetched_.next();
    if (node->is_live() && node->checked < asked) co_await fail(EIO);
  }
  if (!node->is_live()) co_await fail(ESTALE);
  touch(*node);
}

Task<NodePtr> Cache::child(NodePtr directory, std::string name) {
  if (!directory->is_live()) co_await fail(ESTALE);
  const Entries& entries = directory->children().entries;
  if (const auto entry = entries.find(name); entry != entries.end() && entry->second.node) {
    if (is_fresh(*entry->second.node)) {
      touch(*entry->second.node);
      co_return entry->second.node;
    }
  }
  // Absence is never taken from the cache: no event tells of a new node that we may not read.
  const auto facts = co_await ask_facts(wire::child_path(directory->path(), name));
  if (!directory->is_live()) co_await fail(ESTALE);
  co_return learn(directory, name, facts);
}

Task<wire::AclList> Cache::acl(NodePtr node) {
  const std::string path = node->path();
  auto answer = co_await session_.get_acl(path);
  const auto facts = co_await facts_from(path, answer);
  if (node->path() == path) learn(node, facts);
  if (!node->is_live() || !facts) co_await fail(node->is_root() ? ENOENT : ESTALE);
  if (!answer) co_return wire::AclList();
  co_return std::move(answer->acl);
}

Task<Value> Cache::data(NodePtr node) {
  if (node->data && is_fresh(*node)) {
    ++counters_.cache_hits;
    touch(*node);
    co_return node->data;
  }
  ++counters_.cache_misses;
  while (node->reading_ahead) co_await fetched_.next();
  if (node->data && !node->outdated) co_await freshen(node);  // A Stat is cheaper than the data.
  while (!node->data || !is_fresh(*node)) {
    if (!node->is_live()) co_await fail(ESTALE);
    const Task<> fetching = fetch_data(node);
    read_ahead_of(*node);
    co_await fetching;
    if (!node->data) co_await freshen(node);
  }
  touch(*node);
  co_return node->data;
}

Task<> Cache::fetch_data(NodePtr node) {
  const std::string path = node->path();
  auto answer = co_await session_.get_data(path);
  if (node->path() != path) co_return;
  if (failed_with(answer, Error::kNoNode)) {
    learn(node, std::nullopt);
    co_await fail(ESTALE);
  }
  if (!answer) outdate(*node);
  co_await require(answer);
  if (learn_stat(node, answer->stat)) {
    set_data(*node, std::make_shared<const std::string>(std::move(answer->data).value_or("")));
  }
}

// A second miss in one directory looks like grep -r or cp -r, so the next small files are fetched.
void Cache::read_ahead_of(const Node& node) {
  constexpr int32_t kSmall = 4096;
  if (node.is_root() || node.revision != 0) return;
  if (std::exchange(last_missed_in_, node.parent->id) != node.parent->id) return;
  const Entries& entries = node.parent->listing->entries;
  auto entry = entries.upper_bound(node.name);
  for (size_t seen = 0; entry != entries.end() && seen < kBatch / 2; ++entry, ++seen) {
    const NodePtr& next = entry->second.node;
    if (next && next->kind == Kind::kFile && !next->data && !next->reading_ahead &&
        is_fresh(*next) && next->stat.data_length <= kSmall) {
      background_.spawn(read_ahead(next));
    }
  }
}

Task<> Cache::read_ahead(NodePtr node) {
  node->reading_ahead = true;
  co_await attempt(fetch_data(node));
  node->reading_ahead = false;
  fetched_.wake();
}

Task<> Cache::list(NodePtr directory) {
  if (directory->children().complete) {
    co_await acl(directory);  // Its Stat tells whether an event was missed.
    if (listing_is_true(*directory)) co_return;
  }
  auto answer = co_await session_.get_children(directory->path());
  if (failed_with(answer, Error::kNoNode)) learn(directory, std::nullopt);
  if (!directory->is_live()) co_await fail(ESTALE);
  co_await require(answer);
  if (answer->stat.czxid != directory->stat.czxid) {
    co_await acl(directory);
    if (answer->stat.czxid != directory->stat.czxid) co_await fail(ESTALE);
    co_return co_await list(directory);
  }
  learn_names(directory, std::move(answer->names));
  directory->listing->cversion = answer->stat.cversion;
  learn_stat(directory, answer->stat);
}

Task<std::vector<NodePtr>> Cache::children(NodePtr directory, std::span<const std::string> names) {
  std::vector<NodePtr> nodes(names.size());
  for (bool settled = false; !settled;) {
    if (!directory->is_live()) co_await fail(ESTALE);
    Entries& entries = directory->children().entries;
    for (size_t at = 0; at < names.size(); ++at) {
      if (nodes[at] && nodes[at]->is_live()) continue;
      const auto entry = entries.find(names[at]);
      nodes[at] = entry == entries.end() ? nullptr : node_of(directory, entry);
      if (nodes[at] && !is_fresh(*nodes[at])) start_fetch(nodes[at]);
    }
    const Clock::time_point asked = Clock::now();
    settled = true;
    for (const NodePtr& node : nodes) {
      while (node && node->fetching && node->checked < asked) co_await fetched_.next();
      if (node && !node->is_live()) settled = false;  // It may be back as another type.
    }
  }
  co_return std::move(nodes);
}

Task<> Cache::refresh_children(NodePtr directory) {
  std::vector<std::string> names;
  for (std::string last; directory->is_live(); last = names.back()) {
    names.clear();
    const Entries& entries = directory->children().entries;
    for (auto entry = entries.upper_bound(last); entry != entries.end() && names.size() < kBatch;) {
      names.push_back(entry++->first);
    }
    if (names.empty()) break;
    co_await children(directory, names);
    trim();
  }
}

bool Cache::is_surveyed(Node& directory) {
  if (directory.listing && directory.listing->surveyed_epoch == epoch_) return true;
  if (!directory.is_readable()) return true;
  if (directory.stat.num_children != 0 || !is_fresh(directory)) return false;
  Listing& listing = directory.children();
  if (!listing.entries.empty()) return false;
  listing.complete = true;
  listing.cversion = directory.stat.cversion;
  return true;
}

Task<> Cache::survey(NodePtr directory) {
  constexpr size_t kMaxSurveys = 16;
  if (is_surveyed(*directory)) co_return;
  directory->children().surveyed_epoch = epoch_;
  const auto size = static_cast<size_t>(directory->stat.num_children);
  if (size <= kBatch) {
    co_await attempt(survey_later(directory));
  } else if (size <= kMaxSurveyed && surveys_ < kMaxSurveys) {
    background_.spawn(survey_later(directory));
  }
}

Task<> Cache::survey_later(NodePtr directory) {
  ++surveys_;
  const OnExit done([&] { --surveys_; });
  if (!is_fresh(*directory) || !listing_is_true(*directory)) co_await list(directory);
  co_await refresh_children(directory);
}

Task<> Cache::survey_subtree(NodePtr directory) {
  std::deque<NodePtr> waiting(1, directory);
  for (size_t seen = 0; !waiting.empty(); waiting.pop_front()) {
    const NodePtr& next = waiting.front();
    seen += next->stat.num_children;
    if (seen > kMaxSurveyed) break;
    if (!is_surveyed(*next)) co_await attempt(survey_later(next));
    for (const auto& [name, entry] : next->children().entries) {
      if (entry.node && entry.node->is_directory()) waiting.push_back(entry.node);
    }
  }
}

}  // namespace qfs::vfs
