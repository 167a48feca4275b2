#include "tests/sim/client.h"

#include "quorum/storage/snapshot.h"

namespace qfs::sim {
namespace {

using wire::CreateMode;
using wire::Error;
using wire::Op;
using wire::Reader;
using wire::ReplyHeader;

wire::CreateRequest creation(std::string_view path, CreateMode mode = CreateMode::kPersistent) {
  return {path, "", wire::open_acl(), mode};
}

std::string queue_path(uint64_t number) { return fmt::format("{}/{}-", kQueue, number); }

}  // namespace

Client::Client(Stage& stage, const Plan& plan, Machines& machines, Ledger& ledger, size_t number,
               Action on_acknowledgement)
    : Session(stage, plan, machines, number),
      ledger_(ledger),
      on_acknowledgement_(std::move(on_acknowledgement)),
      watches_persist_(stage.random.one_in(3)),
      is_idle_(number > 1 && stage.random.one_in(3)) {
  keep_acting();
}

void Client::check_against(const tree::Tree& newest) const {
  if (session() == 0) return;
  if (newest.session(session()) == nullptr) {
    return stage_.require(!feels_safe(), "c{}'s session ended while it thought all was well",
                          number_);
  }
  stage_.require(
      !holds_lock_ || newest.stat(kLock).value_or(wire::Stat()).ephemeral_owner == session(),
      "c{} has lost its lock, but not its session", number_);
}

void Client::connected(bool is_new_session) {
  if (is_new_session) {
    holds_lock_ = false;
    watched_queue_size_.reset();
  }
  if (is_new_session || watches_persist_) watched_ = {};
  restore_watches();
  if (!is_set_up_) set_up();
  if (is_idle_ && !holds_lock_ && !is_winding_down_) lock_or_unlock();
}

void Client::restore_watches() {
  wire::SetWatchesRequest request{last_zxid()};
  for (size_t key = 0; key < kRegisters.size(); ++key) {
    if (watched_[key]) request.data.push_back(kRegisters[key]);
    if (watches_persist_) ask(Op::kAddWatch, {}, wire::AddWatchRequest{kRegisters[key]});
  }
  if (watched_queue_size_) request.child.push_back(kQueue);
  if (!request.data.empty() || !request.child.empty()) ask(Op::kSetWatches, {}, request);
}

void Client::set_up() {
  const wire::MultiHeader part{Op::kCreate};
  ask(
      Op::kMulti, [this](const ReplyHeader&, Reader&) { is_set_up_ = true; }, part,
      creation(kRegisters[0]), part, creation(kRegisters[1]), part, creation(kRegisters[2]), part,
      creation(kQueue), part, creation(kScratch), wire::kMultiEnd);
}

void Client::replied(Zxid zxid) {
  for (size_t key = 0; key < kRegisters.size(); ++key) {
    if (watched_[key]) ledger_.saw({key, *watched_[key], zxid});
  }
}

void Client::notified(Zxid zxid, const wire::WatchEvent& event) {
  stage_.trace("c{} hears of a change to {} at zxid {:x}", number_, event.path, zxid);
  if (event.path == kQueue) {
    ++stage_.tally["child watch fired"];
    return stage_.require(std::exchange(watched_queue_size_, std::nullopt).has_value(),
                          "c{} got a child event without a watch", number_);
  }
  const size_t key = number_in(event.path.substr(2));
  std::optional<int32_t>& version = watched_.at(key);
  if (!version)
    return stage_.require(watches_persist_, "c{} got an event without a watch", number_);
  ++*version;
  if (zxid > 0) {
    ledger_.saw({key, *version, zxid, zxid});
  } else {
    ++stage_.tally["watch fired on reconnecting"];
    ledger_.expect_version(key, *version);
  }
  if (!watches_persist_) version.reset();
}

void Client::keep_acting() {
  stage_.after(stage_.spread(5ms, plan_.think_time * 4), [this] { keep_acting(); });
  if (!may_ask()) return;
  if (is_winding_down_) {
    if (!is_done_) finish();
  } else if (!is_idle_) {
    for (uint64_t burst = stage_.random.spread(1, 6); burst > 0 && may_ask(); --burst) act();
  }
  flush();
}

void Client::act() {
  Random& random = stage_.random;
  const size_t key = random.below(kRegisters.size());
  switch (random.below(12)) {
    case 0:
    case 1: return set(key, wire::kAnyVersion);
    case 2: return set(key, last_versions_[key]);
    case 3:
    case 4: return get(key, !watches_persist_, 0);
    case 5:
    case 6: ask(Op::kSync, {}, kRegisters[key]); return get(key, false, ledger_.frontier());
    case 7: return enqueue();
    case 8: return set_and_enqueue(key, random.one_in(2));
    case 9: return lock_or_unlock();
    case 10: return stir();
    default:
      if (random.one_in(8)) return back_up();
      if (!random.one_in(8)) return enqueue();
      stir();
      return ask(Op::kCloseSession, [this](const ReplyHeader&, Reader&) { forget_session(); });
  }
}

// Some are long enough to span sectors, so that a write can be torn.
std::string Client::value_of(uint64_t number) {
  return fmt::format("{:<{}}", number, stage_.random.one_in(4) ? stage_.random.below(1500) : 0);
}

void Client::acknowledged(uint64_t number, Zxid frontier, const ReplyHeader& reply) {
  stage_.require(reply.error == Error::kOk, "write {} failed: {}", number, describe(reply.error));
  stage_.require(reply.zxid > frontier, "write {} was put before an earlier one", number);
  ledger_.write_succeeded(number);
  ++stage_.tally["write acknowledged"];
  on_acknowledgement_();
}

void Client::set(size_t key, int32_t version) {
  const uint64_t number = ledger_.begin_write(session(), connection(), false);
  const auto handler = [=, this, frontier = ledger_.frontier()](const ReplyHeader& reply,
                                                                Reader& in) {
    if (reply.error == Error::kBadVersion && version != wire::kAnyVersion) {
      ledger_.saw_other_than(key, version, reply.zxid);
      return ledger_.write_failed(number);
    }
    acknowledged(number, frontier, reply);
    const auto stat = in.take<wire::Stat>();
    stage_.require(version == wire::kAnyVersion || stat.version == version + 1,
                   "write {} ignored its version", number);
    ledger_.saw({key, stat.version, reply.zxid, stat.mzxid, number});
    last_versions_[key] = stat.version;
  };
  ask(Op::kSetData, handler, wire::SetDataRequest{kRegisters[key], value_of(number), version});
}

void Client::get(size_t key, bool watch, Zxid not_before) {
  const auto handler = [=, this](const ReplyHeader& reply, Reader& in) {
    stage_.require(reply.error == Error::kOk, "{} is gone", kRegisters[key]);
    stage_.require(reply.zxid >= not_before, "c{} read zxid {:x} after a sync at {:x}", number_,
                   reply.zxid, not_before);
    const uint64_t value = number_in(in.take<std::string_view>());
    const auto stat = in.take<wire::Stat>();
    ledger_.saw({key, stat.version, reply.zxid, stat.mzxid, value});
    last_versions_[key] = stat.version;
    if (watch || watches_persist_) watched_[key] = stat.version;
  };
  ask(Op::kGetData, handler, wire::PathAndWatch{kRegisters[key], watch});
}

void Client::enqueue() {
  const uint64_t number = ledger_.begin_write(session(), connection(), true);
  const auto handler = [=, this, frontier = ledger_.frontier()](const ReplyHeader& reply, Reader&) {
    acknowledged(number, frontier, reply);
  };
  ask(Op::kCreate, handler, creation(queue_path(number), CreateMode::kSequential));
}

void Client::set_and_enqueue(size_t key, bool is_doomed) {
  const uint64_t number = ledger_.begin_write(session(), connection(), true);
  if (is_doomed) ledger_.write_failed(number);
  const auto handler = [=, this, frontier = ledger_.frontier()](const ReplyHeader& reply,
                                                                Reader& in) {
    const bool has_failed = in.take<wire::MultiHeader>().op == Op::kError;
    stage_.require(has_failed == is_doomed, "multi {} had the wrong outcome", number);
    if (has_failed) return;
    acknowledged(number, frontier, reply);
    const auto stat = in.take<wire::Stat>();
    ledger_.saw({key, stat.version, reply.zxid, stat.mzxid, number});
  };
  ask(Op::kMulti, handler, wire::MultiHeader{Op::kSetData},
      wire::SetDataRequest{kRegisters[key], value_of(number)}, wire::MultiHeader{Op::kCreate},
      creation(queue_path(number), CreateMode::kSequential), wire::MultiHeader{Op::kCheck},
      wire::PathAndVersion{kQueue, is_doomed ? 1 : 0}, wire::kMultiEnd);
}

void Client::lock_or_unlock() {
  // Only the holder's session may delete it, and a write of a session that has ended is void.
  if (std::exchange(holds_lock_, false)) return ask(Op::kDelete, {}, wire::PathAndVersion{kLock});
  const auto handler = [this](const ReplyHeader& reply, Reader&) {
    if (reply.error != Error::kOk) return;
    stage_.require(!holds_lock_, "c{} was given the lock twice", number_);
    holds_lock_ = true;
    ++stage_.tally["lock granted"];
  };
  ask(Op::kCreate, handler, creation(kLock, CreateMode::kEphemeral));
}

// Changes of every other kind, for snapshots and replays to get wrong.
void Client::stir() {
  Random& random = stage_.random;
  const std::string parent = fmt::format("{}/{}", kScratch, random.below(2));
  const std::string child = parent + "/child";
  switch (random.below(9)) {
    case 7: return set_quota();
    case 8: return list_queue();
    case 0: return ask(Op::kCreateContainer, {}, creation(parent, CreateMode::kContainer));
    case 1: return ask(Op::kCreateTtl, {}, creation(parent, CreateMode::kTtl), int64_t{500});
    case 2: return ask(Op::kCreate2, {}, creation(child));
    case 3: return ask(Op::kDelete, {}, wire::PathAndVersion{random.one_in(2) ? parent : child});
    case 4:
      return ask(
          Op::kSetAcl, {},
          wire::SetAclRequest{
              parent, {{wire::perm::kAll, "ip", fmt::format("10.0.0.{}", random.below(4))}}});
    default: {
      const std::string path = fmt::format("{}/ephemeral", random.one_in(2) ? parent : kScratch);
      return ask(Op::kCreate, {}, creation(path, CreateMode::kEphemeral));
    }
  }
}

void Client::set_quota() {
  const std::string quota = fmt::format("/zookeeper/quota{}", kScratch);
  ask(Op::kCreate, {}, creation(quota));
  ask(Op::kCreate, {}, creation(quota + "/zookeeper_stats"));
  ask(Op::kCreate, {}, creation(quota + "/zookeeper_limits", CreateMode::kEphemeral));
}

void Client::list_queue() {
  const auto handler = [this](const ReplyHeader& reply, Reader& in) {
    stage_.require(reply.error == Error::kOk, "{} is gone", kQueue);
    const size_t size = in.take<std::vector<std::string_view>>().size();
    stage_.require(size == watched_queue_size_.value_or(size),
                   "c{} saw the queue grow before its watch fired", number_);
    watched_queue_size_ = size;
  };
  ask(Op::kGetChildren, handler, wire::PathAndWatch{kQueue, true});
}

void Client::back_up() {
  const auto handler = [this, frontier = ledger_.frontier()](const ReplyHeader& reply, Reader& in) {
    if (reply.error != Error::kOk) return;
    const auto piece = in.take<wire::BackupPiece>();
    Device device(0);
    MemoryDisk disk(device, "backup");
    disk.put("file", std::string(piece.bytes));
    tree::Tree tree;
    const auto read = storage::read_snapshot(
        **disk.open("file"), "the backup",
        [&](std::string_view chunk) { return tree.load_snapshot_chunk(chunk); });
    stage_.require(read && tree.zxid() == piece.zxid && piece.zxid >= frontier,
                   "c{} got a bad or stale backup", number_);
    if (read) ledger_.saw_tree(0, tree);
    ++stage_.tally["backup taken"];
  };
  ask(Op::kBackup, handler, int64_t{0});
}

void Client::finish() {
  enqueue();
  ask(Op::kSync, [this](const ReplyHeader&, Reader&) { is_done_ = true; }, kQueue);
}

void Client::reconfigure(const std::vector<wire::ServerLine>& servers) {
  if (!may_ask()) return;
  std::string list;
  for (const auto& server : servers) list += format_server_line(server) + ',';
  stage_.trace("c{} wants {}", number_, list);
  const auto handler = [this](const ReplyHeader& reply, Reader&) {
    if (reply.error == Error::kOk) ++stage_.tally["members changed"];
  };
  ask(Op::kReconfig, handler, wire::ReconfigRequest{.new_members = list});
  flush();
}

void Client::transfer_leadership() {
  if (!may_ask()) return;
  const auto handler = [this](const ReplyHeader& reply, Reader&) {
    if (reply.error == Error::kOk) ++stage_.tally["leadership handed over"];
  };
  ask(Op::kTransferLeader, handler, consensus::kNobody);
  flush();
}

}  // namespace qfs::sim
