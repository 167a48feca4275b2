#pragma once

// Hands a client a new snapshot file, piece by piece.

#include "quorum/replica/frontend.h"
#include "quorum/replica/snapshots.h"

namespace qfs::replica {

class Backups {
 public:
  Backups(Context& context, Clients& clients, Frontend& frontend, Snapshots& snapshots)
      : context_(context), clients_(clients), frontend_(frontend), snapshots_(snapshots) {}

  void start(Client& client, wire::RequestHeader request, std::string_view body);
  void advance();

 private:
  struct Backup {
    enum class Stage : uint8_t { kQueued, kSnapshotting, kServing };
    ClientId client = 0;
    wire::RequestHeader request;
    Stage stage = Stage::kQueued;
    Index snapshot = 0;
    wire::Zxid zxid = 0;
    Time ends_at{};                                   // Unless the client asks for more.
    std::unique_ptr<storage::SnapshotSource> source;  // The background lane's.
  };

  wire::Error advance(const std::shared_ptr<Backup>& backup, const Client& client);
  void serve(const std::shared_ptr<Backup>& backup, uint64_t offset);

  Context& context_;
  Clients& clients_;
  Frontend& frontend_;
  Snapshots& snapshots_;
  std::map<ClientId, std::shared_ptr<Backup>> backups_;
};

}  // namespace qfs::replica
