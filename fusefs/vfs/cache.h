#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fusefs/vfs/announcer.h"
#include "fusefs/vfs/event_streams.h"
#include "fusefs/vfs/kernel.h"
#include "fusefs/vfs/node.h"
#include "fusefs/vfs/session.h"

namespace qfs::vfs {

// The part of the tree that this mount knows. Replies and events come in the server's order and are
// applied at once, so it is always a state that the server was in. Whatever a reply shows that no
// event has told (after an outage, or where an ACL silenced the watch) is announced as a
// difference.
//
// cache.cpp holds the tree, cache_fetch.cpp fills it, and cache_upkeep.cpp keeps it true and small.
class Cache {
 public:
  // setACL fires no watch, so nothing is believed for longer than this.
  static constexpr std::chrono::seconds kLifetime{10};
  static constexpr size_t kBatch = 256;

  Cache(Session& session, Inodes& inodes, Announcer& announcer, EventStreams& streams,
        const Settings& settings, Counters& counters);
  ~Cache();

  const NodePtr& root() const { return root_.node; }
  bool is_fresh(const Node& node) const;

  // These fail with ESTALE if the node that they are given is gone.
  Task<> freshen(NodePtr node);
  Task<NodePtr> child(NodePtr directory, std::string name);  // Null if there is none.
  Task<Value> data(NodePtr node);
  Task<> list(NodePtr directory);
  // Never cached. Empty if it may not be read.
  Task<wire::AclList> acl(NodePtr node);
  // The named children with fresh Stats, or nulls for those that are gone.
  Task<std::vector<NodePtr>> children(NodePtr directory, std::span<const std::string> names);
  // Learns a directory's children, as an inotify watch may follow without a word to us.
  Task<> survey(NodePtr directory);
  Task<> survey_subtree(NodePtr directory);
  bool is_surveyed(Node& directory);

  void on_change(const Change& change, bool kernel_announces);
  void on_disconnected();
  void resync();
  // Ends once the differences from the last outage are known.
  Task<> caught_up();
  void tick();

  // What follows this mount's own changes. A Stat of zeros is fetched.
  void attach(const NodePtr& directory, std::string name, const NodePtr& node);
  void wrote(const NodePtr& node, const Stat& stat, Value data);
  void outdate(Node& node);

  void touch(Node& node);
  void on_forgotten(Node& node);
  void trim();
  bool kernel_is_full() const;
  size_t bytes() const { return bytes_; }
  size_t nodes() const { return nodes_; }

 private:
  using Entries = decltype(Listing::entries);
  struct Facts {
    Stat stat;
    Rights rights;
  };
  enum class Tell : uint8_t { kNobody, kKernel, kEveryone };

  Node* find(std::string_view path) const;
  bool is_watched(const Node& directory) const;
  Entry& entry_of(const Node& node);
  Entries::iterator add_entry(Node& directory, std::string_view name);
  void erase_entry(Node& directory, Entries::iterator entry);
  const NodePtr& node_of(const NodePtr& directory, Entries::iterator entry);
  void link(Entry& entry, const NodePtr& node);
  void unlink(Entry& entry);
  void remove(const NodePtr& directory, Entries::iterator entry, Tell tell);
  void added(const NodePtr& directory, Entries::iterator entry, Tell tell);
  void changed(const NodePtr& node, Tell tell);
  void change_child(const NodePtr& directory, std::string_view name, EventType type, Tell tell);
  void check_type_of(std::string_view path);
  void set_data(Node& node, Value data);

  NodePtr learn(const NodePtr& directory, const std::string& name,
                const std::optional<Facts>& facts);
  void learn(const NodePtr& node, const std::optional<Facts>& facts);
  bool learn_stat(const NodePtr& node, const Stat& stat);
  void update(const NodePtr& node, const Facts& facts);
  void learn_names(const NodePtr& directory, std::vector<std::string> names);
  bool listing_is_true(const Node& directory) const;

  Task<std::optional<Facts>> ask_facts(std::string path);
  Task<std::optional<Facts>> facts_from(std::string path, const Answer<client::NodeAcl>& answer);
  void start_fetch(const NodePtr& node);
  Task<> fetch(NodePtr node);
  Task<> fetch_data(NodePtr node);
  Task<> read_ahead(NodePtr node);
  void read_ahead_of(const Node& node);
  Task<> refresh_children(NodePtr directory);
  Task<> survey_later(NodePtr directory);
  Task<> compare_all();
  void evict(Node& node);
  void shrink(Node& node);

  Session& session_;
  Inodes& inodes_;
  Announcer& announcer_;
  EventStreams& streams_;
  const Settings& settings_;
  Counters& counters_;

  Entry root_;
  HookList<Node> by_use_;  // The latest first.
  size_t bytes_ = 0;
  size_t nodes_ = 0;
  uint32_t epoch_ = 1;
  bool missed_events_ = false;
  InodeId last_missed_in_ = 0;
  size_t surveys_ = 0;
  Clock::time_point next_recheck_;
  Signal fetched_;
  Background background_;
  Signal compared_;
  bool is_behind_ = false;
  Task<> resync_;
};

// What the cache's limit is charged, beside names and data.
inline constexpr size_t kNodeCost = sizeof(Node) + 112;
inline constexpr size_t kEntryCost = 128;
// Larger directories are not listed unless somebody asks.
inline constexpr size_t kMaxSurveyed = 20'000;

}  // namespace qfs::vfs
