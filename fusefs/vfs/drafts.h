#pragma once

#include "fusefs/vfs/core.h"

namespace qfs::vfs {

// Commits what has been written to open files.
class Drafts {
 public:
  explicit Drafts(Core& core) : core_(core) {}

  // Does nothing if there is nothing to commit. If the caller is cancelled, the commit goes on.
  Task<> save(Call& call, HandlePtr handle);
  Task<> save_all_of(Call& call, NodePtr node);
  // Creates the handle's unborn file. False if a node of that name exists.
  Task<bool> give_birth(Call& call, HandlePtr handle);
  Task<> earlier_saves_ended() { return saves_.earlier_ended(); }

  // Drops what the handle has not committed, and makes it refuse more.
  void spoil(Handle& handle, int error);
  void tick();

 private:
  struct Save {
    Call call;
    Progress progress;
    std::optional<InFlight::Ticket> late;
  };

  Task<> run(std::shared_ptr<Save> save, HandlePtr handle);
  Task<> commit(Call& call, HandlePtr handle);
  Task<> join_existing(HandlePtr handle);
  Task<> replace(Call& call, HandlePtr handle);
  Task<> append(Call& call, HandlePtr handle);
  void committed(const Call& call, Handle& handle, const Stat& stat, const Value& value);

  Core& core_;
  InFlight saves_;
  Signal node_freed_;
  std::vector<std::weak_ptr<Handle>> unannounced_;
  Background background_;
};

}  // namespace qfs::vfs
