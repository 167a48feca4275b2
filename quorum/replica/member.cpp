// Joins the parts of a member, and sets the order in which they act in a turn.

#include <spdlog/spdlog.h>

#include "quorum/replica/applier.h"
#include "quorum/replica/backups.h"
#include "quorum/replica/errands.h"
#include "quorum/replica/journal.h"
#include "quorum/replica/reconfig.h"
#include "quorum/replica/replica.h"
#include "quorum/replica/transfers.h"

namespace qfs::replica {
namespace {

constexpr std::chrono::seconds kTimeToFindSuccessor{1};
constexpr std::chrono::seconds kTimeToStop{3};

consensus::Config consensus_config(const Settings& settings, Host& host) {
  const bool is_standalone = settings.servers.empty();
  return {
      .id = settings.id,
      .membership = {.ensemble = random_nonzero(host),
                     .dynamic = settings.reconfig && !is_standalone,
                     .members = is_standalone ? std::vector<consensus::Member>{{settings.id}}
                                              : members_from(settings.servers)},
      .election_ticks =
          std::max(2, static_cast<int>(settings.election_timeout / settings.heartbeat)),
      .cache_bytes = settings.log_cache_bytes,
      .window_bytes = settings.replication_window_bytes,
      .seed = random_nonzero(host),
  };
}

class Member final : public Replica {
 public:
  Member(const Settings& settings, Host& host, storage::Store::Opened opened, tree::Tree tree)
      : context_{settings,
                 host,
                 std::move(opened.store),
                 consensus::Node(consensus_config(settings, host), opened.recovered),
                 StateMachine(std::move(tree), opened.recovered.snapshot.position),
                 host.now()} {
    peers_.update_addresses();
    if (node().membership().dynamic &&
        node().membership().members != members_from(settings.servers)) {
      spdlog::warn(
          "the server lines differ from the members in the log, which decides under "
          "reconfigEnabled; to impose the lines, start all members once with "
          "reconfigEnabled=false");
    }
  }

  void client_connected(ClientId id, std::vector<wire::Identity> identities) override {
    read_clock();
    frontend_.connected(id, std::move(identities));
  }
  void client_sent(ClientId id, std::string_view bytes) override {
    read_clock();
    if (Client* client = clients_.find(id)) frontend_.received(*client, bytes);
  }
  void client_writable(ClientId id) override {
    read_clock();
    if (Client* client = clients_.find(id)) frontend_.writable(*client);
  }
  void client_disconnected(ClientId id) override {
    if (Client* client = clients_.find(id)) clients_.forget(*client);
  }

  void peer_up(MemberId peer) override { peers_.open(peer); }
  void peer_sent(MemberId peer, std::string_view payload) override;
  void peer_down(MemberId peer) override {
    read_clock();
    peers_.close(peer);
    lose(peer);
  }

  void tick() override;
  void end_turn() override;

  void begin_stop() override {
    read_clock();
    if (stopping_since_) return;
    stopping_since_ = context_.now;
    was_leading_ = node().leading() != nullptr;
    frontend_.begin_stop();
  }
  bool has_stopped() const override;

  const tree::Tree& tree() const override { return context_.state.tree(); }
  Report report() const override;
  std::vector<ClientReport> clients() const override;
  void for_each_watch(const std::function<void(const WatchReport&)>& visit) const override {
    clients_.watches().for_each(visit);
  }
  void reset_traffic() override { context_.traffic = {}; }
  void reset_client_traffic() override {
    for (Client* client : clients_.all()) client->traffic = {};
  }

 private:
  const consensus::Node& node() const { return context_.node; }
  void read_clock() { context_.now = context_.host.now(); }
  Mode mode() const;
  std::string_view waiting_for() const;

  void handle(MemberId /*from*/, const Proposal& proposal) { proposals_.accept(proposal); }
  void handle(MemberId /*from*/, const SignsOfLife& signs) {
    for (const wire::SessionId session : signs.sessions) expiry_.renew(session);
  }
  void handle(MemberId from, const SnapshotPiece& piece) { transfers_.handle(from, piece); }
  void handle(MemberId from, const SnapshotReceipt& receipt) { transfers_.handle(from, receipt); }
  void handle(MemberId from, const Errand& errand) {
    applier_.apply_committed();  // It is judged by ACLs that its asker may have seen changed.
    errands_.handle(from, errand);
  }
  void handle(MemberId from, const ErrandResult& result) { errands_.handle(from, result); }
  void handle(MemberId /*from*/, const wire::Checkpoint& leaders) {
    applier_.compare_with(leaders);
  }
  void greeted(MemberId peer, Hello hello);
  void lose(MemberId peer);

  void note_leader();
  void send_and_write();
  void note_config();
  void install(tree::Tree tree, consensus::Position position);
  void start_errand(Client& client, wire::RequestHeader request, std::string_view body);

  Context context_;
  Peers peers_{context_};
  Contact contact_{context_};
  Proposals proposals_{context_, peers_};
  Expiry expiry_{context_, peers_, proposals_};
  Clients clients_{context_};
  Frontend frontend_{context_,   clients_, contact_,
                     proposals_, expiry_,  std::bind_front(&Member::start_errand, this)};
  Snapshots snapshots_{context_};
  Journal journal_{context_, snapshots_};
  Applier applier_{context_, frontend_, snapshots_};
  Transfers transfers_{context_, peers_, snapshots_, std::bind_front(&Member::install, this)};
  Errands errands_{context_, peers_, clients_, frontend_, contact_};
  Backups backups_{context_, clients_, frontend_, snapshots_};

  std::pair<MemberId, consensus::Epoch> leadership_{kNobody, 0};
  Time leadership_since_{};
  Time ticked_at_{};
  uint64_t ticks_ = 0;
  bool must_check_clients_ = false;
  Index noted_membership_ = 0;
  std::string config_text_;
  std::optional<Time> stopping_since_;
  bool was_leading_ = false;
};

void Member::peer_sent(MemberId peer, std::string_view payload) {
  read_clock();
  wire::Reader in(payload);
  const auto message = in.take<PeerMessage>();
  if (const auto* hello = std::get_if<Hello>(&message); hello != nullptr && in.ok()) {
    return greeted(peer, *hello);
  }
  if (!peers_.is_trusted(peer)) return;

  if (in.ok() && !std::holds_alternative<ForConsensus>(message)) {
    return std::visit(
        [&](const auto& body) {
          if constexpr (requires { this->handle(peer, body); }) handle(peer, body);
        },
        message);
  }
  if (auto decoded = consensus::decode_message(in)) {
    context_.node.receive(peer, std::move(*decoded));
    return note_leader();
  }
  spdlog::error("ignoring member {}, which sent a malformed message", peer);
  peers_.distrust(peer);
  lose(peer);
}

void Member::greeted(MemberId peer, Hello hello) {
  const bool was_trusted = peers_.is_trusted(peer);
  peers_.greeted(peer, hello);
  if (peers_.is_trusted(peer) == was_trusted) return;
  was_trusted ? lose(peer) : context_.node.peer_up(peer);
}

void Member::lose(MemberId peer) {
  context_.node.peer_down(peer);
  transfers_.peer_down(peer);
  errands_.peer_down(peer);
  note_leader();
}

// Called after all that can change the leader, so that losing it and finding it again is noticed.
void Member::note_leader() {
  const std::pair leadership(node().leader(), node().leader() != kNobody ? node().epoch() : 0);
  if (std::exchange(leadership_, leadership) == leadership) return;
  leadership_since_ = context_.now;
  contact_.leader_changed();
  proposals_.leader_changed();
  if (node().leader() == kNobody) return spdlog::warn("no leader");
  frontend_.leader_changed();
  ++context_.counters.leader_changes;
  if (!context_.is_standalone())
    spdlog::info("member {} leads in epoch {}", node().leader(), node().epoch());
}

void Member::tick() {
  read_clock();
  // A burst of overdue ticks would count this process's pause as its peers' silence.
  if (context_.now - ticked_at_ < Time(context_.settings.heartbeat) / 2) return;
  ticked_at_ = context_.now;
  context_.node.tick();
  note_leader();
  contact_.tick();
  expiry_.tick();
  journal_.tick();
  must_check_clients_ = true;
  if (++ticks_ % 4 != 0) return;
  peers_.update_addresses();
  if (const std::string warning = context_.tree().take_quota_warning(); !warning.empty()) {
    spdlog::warn("{}", warning);
  }
  if (const consensus::Leader* leader = node().leading()) {
    for (const auto& [peer, progress] : leader->peers)
      peers_.send(peer, applier_.checkpoints().back());
  }
}

void Member::end_turn() {
  if (context_.failed) return;
  read_clock();
  context_.node.set_willing_to_lead(!stopping_since_ &&
                                    (journal_.is_usable() || context_.is_standalone()));
  send_and_write();  // First, so that the peers and the disk work while this thread does.
  do {
    applier_.apply_slice();
    contact_.update(journal_.is_usable());
    note_config();
    errands_.advance();
    backups_.advance();
    frontend_.resume();
    transfers_.flush();
    snapshots_.flush(transfers_.oldest_needed_entry());
    send_and_write();
  } while (contact_.has_news());  // A lone voter confirms its own barriers.
  if (std::exchange(must_check_clients_, false)) frontend_.check_clients();
  clients_.flush();
}

void Member::send_and_write() {
  expiry_.flush();  // Before the barrier, whose answer then shows that the leader has had it.
  proposals_.flush();
  contact_.flush();
  context_.node.flush(context_.applied());
  note_leader();

  consensus::Output& output = context_.node.output();
  for (const auto& [to, message] : output.messages) peers_.send(to, message);
  for (const auto& read : output.reads) journal_.read_for_peer(read);
  for (const auto& barrier : output.barriers) contact_.confirmed(barrier);
  output.messages.clear();
  output.reads.clear();
  output.barriers.clear();
  for (const MemberId stranger : peers_.recheck_ensemble()) lose(stranger);
  peers_.flush();
  journal_.flush();
}

void Member::note_config() {
  const Index index = node().log().last_membership_index();
  if (!node().membership().dynamic || !contact_.is_current() || context_.applied() < index ||
      std::exchange(noted_membership_, index) == index) {
    return;
  }
  const std::string_view text = tree().data(tree::kConfigPath).value_or("");
  if (text == config_text_) return;
  config_text_ = text;
  context_.host.config_changed(text);
}

// The clients' watches and writes may have been overtaken unseen. They find out by reconnecting.
void Member::install(tree::Tree tree, consensus::Position position) {
  spdlog::info("installed the leader's snapshot at zxid 0x{:x}", tree.zxid());
  ++context_.counters.snapshots_received;
  frontend_.close_all();
  proposals_.forget_all();
  applier_.replace_state(std::move(tree), position);
}

void Member::start_errand(Client& client, wire::RequestHeader request, std::string_view body) {
  if (request.op == wire::Op::kBackup) return backups_.start(client, request, body);
  if (request.op != wire::Op::kMemberStatus) return errands_.start(client, request, body);
  wire::Buffer status;
  wire::Writer(status).write(
      wire::MemberStatus{context_.settings.id,
                         std::string(name_of(mode())),
                         node().leader(),
                         static_cast<int64_t>(tree().totals().nodes),
                         static_cast<int64_t>(context_.counters.digest_mismatches),
                         {applier_.checkpoints().begin(), applier_.checkpoints().end()}});
  frontend_.finish_errand(client.id, request, wire::Error::kOk, status.view());
}

bool Member::has_stopped() const {
  if (!stopping_since_) return false;
  const Time waited = context_.now - *stopping_since_;
  const bool others_can_go_on =
      is_quorum(node().membership(), [&](MemberId id) { return peers_.is_trusted(id); });
  const bool has_successor = node().leader() != kNobody && node().leading() == nullptr;
  const bool is_handing_over =
      was_leading_ && others_can_go_on && !has_successor && waited < kTimeToFindSuccessor;
  return waited > kTimeToStop || (clients_.size() == 0 && node().is_settled() && !is_handing_over);
}

Mode Member::mode() const {
  if (!contact_.is_current())
    return contact_.may_serve_read_only() ? Mode::kReadOnly : Mode::kNotServing;
  if (context_.is_standalone()) return Mode::kStandalone;
  if (node().leading() != nullptr) return Mode::kLeader;
  const consensus::Member* self = find_member(node().membership(), context_.settings.id);
  return self == nullptr || self->votes ? Mode::kFollower : Mode::kObserver;
}

std::string_view Member::waiting_for() const {
  if (contact_.is_current()) return {};
  if (!journal_.is_usable()) return journal_.is_full() ? "room on the disk" : "the disk";
  if (node().leader() != kNobody) return "its log to catch up";
  return node().promises().whole
             ? "a quorum"
             : "a quorum, in which an empty or damaged member like this one does not count";
}

Report Member::report() const {
  Report report{.mode = mode(),
                .waiting_for = waiting_for(),
                .leader = node().leader(),
                .epoch = node().epoch(),
                .voters = voters_of(node().membership()).size(),
                .disk_full = journal_.is_full(),
                .clients = clients_.size(),
                .watches = clients_.watches().size(),
                .data_watches = clients_.watches().summary(),
                .traffic = context_.traffic,
                .counters = context_.counters};
  for (const Client* client :
       clients_.select([](const Client& each) { return each.queued > 0 || each.is_local; })) {
    report.outstanding_requests += client->queued;
    report.local_sessions += client->is_local ? 1 : 0;
  }
  if (const consensus::Leader* leader = node().leading()) {
    report.leading_for = context_.now - leadership_since_;
    for (const auto& [id, progress] : leader->peers) {
      report.followers.push_back({id, find_member(node().membership(), id) != nullptr,
                                  is_voter(node().membership(), id), node().is_caught_up(id)});
    }
  }
  return report;
}

std::vector<ClientReport> Member::clients() const {
  std::vector<ClientReport> reports;
  for (const Client* client : clients_.all()) {
    reports.push_back({client->id, client->caller.session,
                       static_cast<int32_t>(client->timeout.count()), client->queued,
                       client->traffic});
  }
  return reports;
}

}  // namespace

std::string_view name_of(Mode mode) {
  constexpr std::array<std::string_view, 6> kNames{"not serving", "standalone", "leader",
                                                   "follower",    "observer",   "read-only"};
  return kNames.at(static_cast<size_t>(mode));
}

storage::Result<std::unique_ptr<Replica>> Replica::open(Settings settings, Host& host,
                                                        storage::Disk& data, storage::Disk& log) {
  settings.storage.may_repair = std::ranges::any_of(settings.servers, [&](const auto& server) {
    return server.id != settings.id && !server.observer;
  });
  tree::Tree tree;
  auto opened = storage::Store::open(data, log, settings.storage, [&]() -> storage::ChunkSink {
    tree = tree::Tree();
    return [&](std::string_view chunk) { return tree.load_snapshot_chunk(chunk); };
  });
  if (!opened) return std::unexpected(opened.error());
  for (const std::string& note : opened->notes) spdlog::warn("{}", note);
  if (opened->recovered.snapshot.position.index == 0) tree = tree::Tree();
  if (settings.vote_without_history && !std::exchange(opened->recovered.promises.whole, true)) {
    spdlog::warn("voting as if this member's data were whole, as configured");
  }
  return std::make_unique<Member>(settings, host, std::move(*opened), std::move(tree));
}

}  // namespace qfs::replica
