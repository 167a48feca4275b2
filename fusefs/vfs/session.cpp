#include "fusefs/vfs/session.h"

#include <spdlog/spdlog.h>

#include <cerrno>

namespace qfs::vfs {

using client::State;

int errno_of(Error error) {
  switch (error) {
    case Error::kOk: return 0;
    case Error::kNoNode: return ENOENT;
    case Error::kNodeExists: return EEXIST;
    case Error::kNotEmpty: return ENOTEMPTY;
    case Error::kBadVersion: return ESTALE;
    case Error::kNoChildrenForEphemerals: return ENOTDIR;
    case Error::kQuotaExceeded: return EDQUOT;
    case Error::kNotReadOnly: return EROFS;
    case Error::kBadArguments: return EINVAL;
    case Error::kUnimplemented:
    case Error::kEphemeralOnLocalSession: return EOPNOTSUPP;
    case Error::kThrottled: return EAGAIN;
    case Error::kNoAuth:
    case Error::kInvalidAcl:
    case Error::kAuthFailed:
    case Error::kSessionClosedRequireAuth: return EACCES;
    default: return EIO;
  }
}

std::vector<Change> changes_of(const client::Multi& multi) {
  std::vector<Change> changes;
  for (const client::Multi::Part& part : multi.parts) {
    if (const auto* create = std::get_if<client::Create>(&part)) {
      changes.push_back({EventType::kCreated, create->path});
    } else if (const auto* set = std::get_if<client::SetData>(&part)) {
      changes.push_back({EventType::kDataChanged, set->path});
    } else if (const auto* erase = std::get_if<client::Delete>(&part)) {
      changes.push_back({EventType::kDeleted, erase->path});
    }
  }
  return changes;
}

Session::Session(client::Client& client, const Settings& settings, Counters& counters)
    : client_(client),
      settings_(settings),
      counters_(counters),
      permissions_(client.options().credentials),
      listener_(client.listen({[this](State state) {
                                 on_state(state);
                                 run_woken();
                               },
                               [this](const client::Event& event) {
                                 on_event(event);
                                 run_woken();
                               }})) {}

Session::~Session() { client_.unlisten(listener_); }

Task<> Session::ready() {
  while (!ready_) {
    if (client_.state() == State::kAuthFailed) co_await fail(EACCES);
    if (client_.state() == State::kClosed) co_await fail(ENOTCONN);
    co_await state_changed_.next();
  }
}

std::optional<Clock::time_point> Session::stalled_since() const {
  if (ready_ && unanswered_ == 0) return std::nullopt;
  return waiting_since_;
}

bool Session::may_have_expired() const {
  return !ready_ && Clock::now() > client_.last_confirmed() + client_.session_timeout();
}

void Session::count_request() {
  if (!stalled_since()) waiting_since_ = Clock::now();
  ++unanswered_;
  ++counters_.requests;
}

void Session::count_answer(bool from_server) {
  release_held();
  --unanswered_;
  if (from_server && ready_) waiting_since_ = Clock::now();
}

void Session::on_state(State state) {
  held_.clear();  // Whoever's they were, the next connection finds out.
  if (state == State::kConnected) {
    greeting_ = greet();
    return;
  }
  if (!stalled_since()) waiting_since_ = Clock::now();
  const bool was_ready = std::exchange(ready_, false);
  if (state == State::kDisconnected && !was_ready) return;
  if (state == State::kDisconnected || state == State::kAuthFailed) {
    spdlog::warn("cut off from the ensemble: {}", client_.last_failure());
  }
  observer_.on_state(state);
  state_changed_.wake();
  if (state == State::kExpired) {
    spdlog::warn("the session expired, and its ephemerals and locks with it; opening a new one");
    ++counters_.expired_sessions;
    client_.renew_session();
  }
}

// The sync keeps the mount from going back in time on a server that lags behind the last one.
Task<> Session::greet() {
  const client::AddWatch add_watch{settings_.root, wire::AddWatchMode::kRecursive};
  const auto watching = send(add_watch);
  const auto syncing = send(client::Sync{});
  const auto watched = co_await watching;
  if (failed_with(watched, Error::kUnimplemented)) {
    spdlog::error("the server has no recursive watches: ZooKeeper 3.6 or later is needed");
  } else if (!watched && !was_lost(watched)) {
    spdlog::error("cannot watch {}: {}", settings_.root, wire::describe(watched.error()));
  }
  const auto synced = co_await syncing;
  if (!watched || !synced) co_return;
  if (server_knows_who_am_i_) {
    const client::WhoAmI who_am_i;
    const auto identities = co_await send(who_am_i);
    // ZooKeeper 3.6 also closes the connection, so there will be another greeting.
    if (failed_with(identities, Error::kUnimplemented)) server_knows_who_am_i_ = false;
    if (!identities) co_return;
    permissions_.learn(*identities);
  }
  spdlog::info("connected to {} in session {:#x}", client_.server(), static_cast<uint64_t>(id()));
  ++counters_.connections;
  ready_ = true;
  waiting_since_ = Clock::now();
  state_changed_.wake();
  observer_.on_state(State::kConnected);
}

void Session::on_event(const client::Event& event) {
  ++counters_.watch_events;
  const Change change{event.type, std::string(event.path)};
  if (hold(change)) return;
  release_held();
  if (!hold(change)) publish(change, false);
}

// A change's events come directly before its reply. So an event that the oldest unanswered multi
// would cause is held, and whatever else arrives next proves it to be somebody else's.
bool Session::hold(const Change& change) {
  constexpr size_t kSequenceDigits = 10;
  if (expected_.empty()) return false;
  Expected& expected = *expected_.front();
  for (size_t at = expected.matched; at < expected.changes.size(); ++at) {
    const Change& own = expected.changes[at];
    const size_t surplus = change.path.size() - own.path.size();
    if (own.type == change.type && change.path.starts_with(own.path) &&
        (surplus == 0 || (surplus == kSequenceDigits && own.type == EventType::kCreated))) {
      expected.matched = at + 1;
      held_.push_back(change);
      return true;
    }
  }
  return false;
}

void Session::release_held() {
  if (held_.empty()) return;
  if (!expected_.empty()) expected_.front()->matched = 0;
  for (const Change& change : std::exchange(held_, {})) publish(change, false);
}

void Session::publish(const Change& change, bool kernel_announces) const {
  observer_.on_change(change, kernel_announces);
}

Task<Answer<client::MultiResult>> Session::send_change(const client::Multi& multi) {
  const auto expected = std::make_shared<Expected>(changes_of(multi));
  expected_.push_back(expected);
  const OnExit abandon([&] { expected->awaited = false; });
  const auto sent = send<client::Multi, client::MultiResult>(
      multi, [this, expected](const Answer<client::MultiResult>& answer) {
        const bool applied = answer && answer->error == Error::kOk;
        if (applied && expected->awaited) held_.clear();
        release_held();
        std::erase(expected_, expected);
      });
  co_return co_await sent;
}

Task<Answer<Stat>> Session::exists(std::string path) {
  return ask(client::Exists{std::move(path)});
}

Task<Answer<client::Node>> Session::get_data(std::string path, bool watch) {
  return ask(client::GetData{std::move(path), watch});
}

Task<Answer<client::NodeAcl>> Session::get_acl(std::string path) {
  return ask(client::GetAcl{std::move(path)});
}

Task<Answer<client::Children>> Session::get_children(std::string path) {
  return ask(client::GetChildren{std::move(path)});
}

Task<Answer<client::Done>> Session::sync() { return ask(client::Sync{}); }

Task<> Session::delete_own(std::string path, wire::SessionId owner) {
  const client::Delete request{std::move(path)};
  co_await ready();
  while (id() == owner) {
    const auto answer = co_await send(request);
    if (!was_lost(answer)) {
      if (!failed_with(answer, Error::kNoNode)) co_await require(answer);
      co_return;
    }
    const auto node = co_await exists(request.path);
    if (!node || node->ephemeral_owner != owner) co_return;
  }
}

}  // namespace qfs::vfs
