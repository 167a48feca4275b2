// The part of the frontend that ties connections to sessions. A resume goes through the log like a
// creation: so "expired" is never the guess of a member that lags, and every member knows from
// which point the earlier connection's writes are void.

#include "quorum/replica/credentials.h"
#include "quorum/replica/frontend.h"

namespace qfs::replica {

using wire::Error;
using wire::Op;

// As in ZooKeeper, the top byte names the member. 0xff would mark a TTL node in its files.
wire::SessionId Frontend::session_id_for(const tree::PasswordHash& hash) const {
  const auto member = static_cast<uint64_t>(context_.settings.id % 255);
  return static_cast<wire::SessionId>(member << 56 | wire::load<uint64_t>(hash.data()) >> 8 | 1);
}

// False if it has to wait.
bool Frontend::take_handshake(Client& client, std::string_view payload) {
  wire::Reader in(payload);
  const auto request = in.take<wire::ConnectRequest>();
  client.sent_read_only_flag = !in.rest().empty();
  const bool allows_read_only = client.sent_read_only_flag && in.take<bool>();
  const bool is_local = allows_read_only && contact_.may_serve_read_only();
  const bool is_ahead = request.last_zxid_seen > context_.tree().zxid();

  bool refused = !in.ok() || (is_local ? is_ahead : contact_.is_cut_off());
  if (!refused && !is_local) {
    // A short election or a little lag is waited out, as the next member would be no better.
    if (!contact_.is_current() || proposals_.is_full()) return false;
    if (is_ahead && !has_caught_up(client)) return false;
    client.barrier = 0;
    refused = is_ahead;
  }

  const bool is_new = request.session_id == 0;
  if (is_new) {
    context_.host.fill_random(client.password);
  } else {
    request.password.copy(client.password.data(), client.password.size());
  }
  const tree::PasswordHash hash = hash_password(
      is_new ? std::string_view(client.password.data(), client.password.size()) : request.password);
  const wire::SessionId session = is_new ? session_id_for(hash) : request.session_id;
  // A local session holds nothing, so its password is all that is needed to resume it.
  if (refused || (is_local && (session != session_id_for(hash) ||
                               context_.tree().session(session) != nullptr))) {
    clients_.close(client);
    return true;
  }

  const Settings& settings = context_.settings;
  client.timeout = std::clamp(milliseconds(request.timeout_ms), settings.min_session_timeout,
                              settings.max_session_timeout);
  client.is_local = is_local;
  if (is_local) {
    welcome(client, session, 0);
    return true;
  }
  wire::Buffer record;
  wire::Writer(record).frame(
      wire::RequestHeader{0, is_new ? Op::kCreateSession : kResumeSession},
      SessionRecord{
          session, static_cast<int32_t>(client.timeout.count()), {hash.data(), hash.size()}});
  proposals_.add(client.id, {}, record.view());
  client.phase = Client::Phase::kOpening;
  return true;
}

void Frontend::session_changed(const Outcome& outcome, Client* asker) {
  const Op op = outcome.header.op;
  if (outcome.error == Error::kOk) {
    Client* holder = clients_.of_session(outcome.session);
    if (holder != nullptr && holder != asker) clients_.close(*holder);
    if (op == Op::kCloseSession) {
      expiry_.forget(outcome.session);
      return clients_.send_changes();
    }
    expiry_.renew(outcome.session);
  }
  if (asker == nullptr || op == Op::kCloseSession) return;

  if (outcome.error == Error::kOk) {
    welcome(*asker, outcome.session, context_.tree().session(outcome.session)->generation);
    if (context_.settings.audit && op == Op::kCreateSession) {
      context_.host.audit({asker->caller, op, {}, {}, Error::kOk});
    }
  } else if (outcome.error == Error::kSessionExpired) {
    asker->timeout = {};
    asker->password = {};
    asker->phase = Client::Phase::kLeaving;
    answer_handshake(*asker);
  } else {
    clients_.close(*asker);
  }
}

void Frontend::welcome(Client& client, wire::SessionId session, int32_t generation) {
  client.caller.session = session;
  client.caller.generation = generation;
  client.phase = Client::Phase::kOpen;
  client.heard_at = context_.now;
  note_caller(client, context_.settings);
  proposals_.caller_changed();
  if (!client.is_local) {
    clients_.attach_session(client);
    note_life(client);  // The leader's count began when it applied the entry, maybe long ago.
  }
  answer_handshake(client);
}

void Frontend::answer_handshake(Client& client) {
  const wire::ConnectResponse response{0,
                                       static_cast<int32_t>(client.timeout.count()),
                                       client.caller.session,
                                       {client.password.data(), client.password.size()}};
  wire::Writer out(client.out);
  client.sent_read_only_flag ? out.frame(response, client.is_local) : out.frame(response);
  clients_.sent_frame(client);
}

}  // namespace qfs::replica
