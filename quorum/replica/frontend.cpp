#include "quorum/replica/frontend.h"

#include "quorum/replica/credentials.h"

namespace qfs::replica {
namespace {

using wire::Error;
using wire::Op;
using Phase = Client::Phase;

constexpr size_t kLengthSize = sizeof(int32_t);
constexpr size_t kBodyOffset = kLengthSize + wire::RequestHeader::kEncodedSize;
constexpr size_t kMaxHandshakeBytes = 1024;
// Kept for a stalled client before it is paused.
constexpr size_t kMaxUnreadBytes = size_t{128} << 10;
// Reads that lie before a write must be answered when its turn comes, whether or not the client is
// reading. So a write waits if they are expected to cost much. The first few are not estimated,
// which saves time, and an estimate can be wrong, so there is also a limit on what they do cost.
constexpr size_t kReadsTakenOnTrust = 64;
constexpr size_t kMaxEffortBeforeWrite = 2 * tree::kMaxMultiReadBytes;
// With fewer requests under way, a read's latency counts for more than a packet.
constexpr size_t kShortestPipeline = 8;

enum class Route : uint8_t {
  kRead,
  kWrite,
  kAlone,  // Waits until all earlier requests are answered.
};

Route route_of(Op op) {
  switch (op) {
    case Op::kExists:
    case Op::kGetData:
    case Op::kGetAcl:
    case Op::kGetChildren:
    case Op::kGetChildren2:
    case Op::kSync:
    case Op::kPing:
    case Op::kCheckWatches:
    case Op::kRemoveWatches:
    case Op::kMultiRead:
    case Op::kSetWatches:
    case Op::kSetWatches2:
    case Op::kGetEphemerals:
    case Op::kGetAllChildrenNumber:
    case Op::kAddWatch:
    case Op::kWhoAmI: return Route::kRead;
    case Op::kCreate:
    case Op::kCreate2:
    case Op::kCreateContainer:
    case Op::kCreateTtl:
    case Op::kDelete:
    case Op::kSetData:
    case Op::kSetAcl:
    case Op::kMulti:
    case Op::kCloseSession: return Route::kWrite;
    default: return Route::kAlone;
  }
}

wire::RequestHeader header_of(std::string_view frame) {
  return {wire::load<int32_t>(&frame[kLengthSize]), wire::load<Op>(&frame[2 * kLengthSize])};
}

// In a client's queue a write is an empty frame. A read is its own frame, the time at which it
// came and its expected effort; a sync adds the barrier that it waits for.
constexpr std::string_view kWriteMark{"\0\0\0\0", kLengthSize};

bool has_read_in_front(const Client& client) {
  return client.queued > client.queued_writes && !client.queue.view().starts_with(kWriteMark);
}

}  // namespace

Frontend::Frontend(Context& context, Clients& clients, Contact& contact, Proposals& proposals,
                   Expiry& expiry, ErrandStarter start_errand)
    : context_(context),
      clients_(clients),
      contact_(contact),
      proposals_(proposals),
      expiry_(expiry),
      reads_(context, clients),
      start_errand_(std::move(start_errand)) {}

void Frontend::connected(ClientId id, std::vector<wire::Identity> identities) {
  Client& client = clients_.add(id);
  client.caller.identities = std::move(identities);
  client.caller.rules = context_.settings.rules;
  if (stopping_since_) clients_.close(client);
}

void Frontend::received(Client& client, std::string_view bytes) {
  if (client.phase == Phase::kLeaving) return;
  note_life(client);
  if (client.in.empty()) {
    client.effort = 0;
    const bool was_answered = client.out.empty();
    bytes.remove_prefix(take_up(client, bytes));
    // Reads that came with a write share its reply's packet. Answering them apart would split the
    // client's pipeline into ever smaller packets, and a send costs as much as thirty reads.
    client.is_held = (was_answered || client.is_held) && client.queued_writes > 0 &&
                     client.queued >= kShortestPipeline && !client.out.empty();
    if (bytes.empty()) return;
    client.in.append(bytes);
    if (client.is_stalled) wait(client);
  } else {
    client.in.append(bytes);
    carry_on(client);
  }
}

void Frontend::writable(Client& client) {
  note_life(client);  // Its pings may be stuck behind requests that have been left unread.
  const bool must_take_turns = clients_.is_short_of_output_room();
  clients_.writable(client);
  if (!client.is_closed()) must_take_turns ? wait(client) : carry_on(client);
}

void Frontend::note_life(Client& client) {
  if (client.phase != Phase::kOpen) return;
  client.heard_at = context_.now;
  if (context_.now < client.report_at || client.is_local) return;
  client.report_at = context_.now + expiry_.report_interval(client.timeout);
  expiry_.report(client.caller.session);
}

// Returns how many bytes it has dealt with.
size_t Frontend::take_up(Client& client, std::string_view bytes) {
  const uint64_t sent_before = client.traffic.sent;
  // Even an answered ping would tell the client that its session is safe.
  const bool is_vouched = client.is_local || contact_.vouches_for(client.timeout);
  size_t taken = 0;
  uint64_t requests = 0;
  client.is_stalled = false;
  while (client.phase < Phase::kLeaving) {
    const bool is_new = client.phase == Phase::kNew;
    const auto frame = wire::peek_frame(
        bytes.substr(taken), is_new ? kMaxHandshakeBytes : context_.settings.limits.request_bytes);
    if (frame.state == wire::Frame::State::kPartial) {
      client.is_stalled =
          frame.size > kMaxUnreadBytes && !clients_.reserve_input(client, frame.size);
      break;
    }
    if (frame.state == wire::Frame::State::kTooLarge) {
      clients_.close_over_limit(
          client, is_new ? "a handshake's size" : "a request's size (jute.maxbuffer)");
      break;
    }
    const bool is_taken = is_new ? take_handshake(client, frame.payload)
                                 : client.phase == Phase::kOpen && is_vouched &&
                                       take_request(client, bytes.substr(taken, frame.size));
    if (!is_taken) {
      client.is_stalled = true;
      break;
    }
    if (client.reserved_input != 0) clients_.release_input(client);
    taken += frame.size;
    ++requests;
  }

  client.traffic.received += requests;
  context_.traffic.received += requests;
  if (const uint64_t answered = client.traffic.sent - sent_before) {
    note_latency(client, context_.traffic.reads, context_.host.now() - context_.now, answered);
  }
  // Closing right after a reply is the moment least likely to cut off a request.
  if (stopping_since_ && requests > 0 && client.phase == Phase::kOpen)
    client.phase = Phase::kLeaving;
  return client.phase >= Phase::kLeaving ? bytes.size() : taken;
}

// False if the request has to wait.
bool Frontend::take_request(Client& client, std::string_view frame) {
  if (frame.size() < kBodyOffset) {
    clients_.close(client);
    return true;
  }
  const wire::RequestHeader header = header_of(frame);
  Route route = route_of(header.op);
  if (client.is_on_errand && header.op != Op::kPing) return false;
  if (!client.is_authorized ||
      (client.is_local && (route == Route::kWrite || header.op == Op::kSync))) {
    route = Route::kAlone;
  }
  switch (route) {
    case Route::kRead: return take_read(client, header, frame);
    case Route::kWrite: return take_write(client, header, frame);
    default:
      return client.queued == 0 && !client.is_blocked &&
             take_alone(client, header, frame.substr(kBodyOffset));
  }
}

bool Frontend::has_room(const Client& client) const {
  const Limits& limits = context_.settings.limits;
  return !client.is_blocked && client.queued < limits.queued_requests_per_client &&
         client.queue.size() < limits.queued_bytes_per_client;
}

bool Frontend::may_read(const Client& client, Op op, std::string_view body,
                        size_t known_effort) const {
  return !client.is_blocked && client.effort < Reads::kEffortPerTurn &&
         (contact_.is_current() || client.is_local) &&
         (!clients_.is_short_of_output_room() ||
          (known_effort < Clients::kLargeOutput &&
           reads_.expected_effort(client, op, body) < Clients::kLargeOutput));
}

bool Frontend::take_read(Client& client, wire::RequestHeader header, std::string_view frame) {
  const bool is_ping = header.op == Op::kPing;
  const bool is_sync = header.op == Op::kSync;
  const std::string_view body = frame.substr(kBodyOffset);
  if (client.queued == 0 && !is_sync &&
      (may_read(client, header.op, body) || (is_ping && !client.is_blocked))) {
    reads_.answer(client, header, body);
    return true;
  }
  if (!has_room(client)) return false;
  const bool is_trusted = client.queued_writes > 0 && !Reads::may_be_costly(header.op) &&
                          client.queued - client.queued_writes < kReadsTakenOnTrust &&
                          !clients_.is_short_of_output_room();
  const uint64_t effort = is_trusted ? 0 : reads_.expected_effort(client, header.op, body);
  client.queue.append(frame);
  wire::Writer(client.queue).write(int64_t{context_.now.count()}, effort);
  if (is_sync) wire::Writer(client.queue).write(contact_.new_barrier());
  ++client.queued;
  client.queued_effort += effort;
  if (is_ping && client.queued_pings++ == 0) client.pings_wait_since = context_.now;
  if (client.queued_writes == 0) wait(client);
  return true;
}

bool Frontend::take_write(Client& client, wire::RequestHeader header, std::string_view frame) {
  // Reads that wait for their turn or for room must not get round that with a write.
  const bool reads_wait_for_writes =
      client.queued_writes > 0 && !clients_.is_short_of_output_room();
  const size_t much = reads_wait_for_writes ? Reads::kEffortPerTurn : Clients::kLargeOutput;
  if (client.queued_effort >= much || !has_room(client) || proposals_.is_full()) return false;
  proposals_.add(client.id, client.caller_record, frame);
  client.queue.append(kWriteMark);
  ++client.queued;
  ++client.queued_writes;
  client.largest_queued_write = std::max(client.largest_queued_write, frame.size());
  if (header.op == Op::kCloseSession) client.phase = Phase::kLeaving;
  return true;
}

bool Frontend::take_alone(Client& client, wire::RequestHeader header, std::string_view body) {
  const Op op = header.op;
  const bool is_errand = op == Op::kReconfig || op == Op::kTransferLeader || op == Op::kBackup;
  if (op == Op::kAuth || op == Op::kSasl) {
    take_credentials(client, header, body);
  } else if (!client.is_authorized) {
    refuse_and_close(client, {header.xid, 0, Error::kSessionClosedRequireAuth});
  } else if (op == Op::kCloseSession) {  // Of a local session.
    client.phase = Phase::kLeaving;
    clients_.reply(client, header, Error::kOk);
  } else if (!is_errand && op != Op::kMemberStatus && route_of(op) == Route::kAlone) {
    refuse_and_close(client, {header.xid, -1, Error::kUnimplemented});
  } else if (client.is_local && op != Op::kMemberStatus && op != Op::kBackup) {
    clients_.reply(client, header, Error::kNotReadOnly);
  } else {
    if (is_errand && !client.is_local && !has_caught_up(client)) return false;
    client.is_on_errand = true;
    start_errand_(client, header, body);
  }
  return true;
}

// Whether this member has applied all that was committed when the question was first put.
bool Frontend::has_caught_up(Client& client) {
  if (client.barrier == 0) client.barrier = contact_.new_barrier();
  if (!contact_.has_passed(client.barrier) || !contact_.is_current()) return false;
  client.barrier = 0;
  return true;
}

void Frontend::take_credentials(Client& client, wire::RequestHeader header, std::string_view body) {
  const Settings& settings = context_.settings;
  wire::Reader in(body);
  std::optional<std::string> token;
  bool accepted = false;
  if (header.op == Op::kAuth) {
    const auto request = in.take<wire::AuthRequest>();
    accepted = in.ok() && authenticate(client, request, settings);
  } else {
    SaslStep step = context_.host.step_sasl(client.id, in.take<std::string_view>());
    accepted = !step.failed && std::ranges::all_of(step.identities, [&](const auto& identity) {
      return add_identity(client, identity, settings);
    });
    // Java's GSSAPI client sends nothing more until the login ends with a null token.
    if (accepted && (step.identities.empty() || !step.token.empty())) token = std::move(step.token);
  }
  proposals_.caller_changed();

  const wire::ReplyHeader reply{header.xid, 0, accepted ? Error::kOk : Error::kAuthFailed};
  wire::Writer out(client.out);
  header.op == Op::kSasl ? out.frame(reply, token) : out.frame(reply);
  if (!accepted) {
    ++context_.counters.auth_failures;
    client.phase = Phase::kLeaving;
  }
  clients_.sent_frame(client);
}

void Frontend::refuse_and_close(Client& client, wire::ReplyHeader reply) {
  wire::Writer(client.out).frame(reply);
  client.phase = Phase::kLeaving;
  clients_.sent_frame(client);
}

void Frontend::finish_errand(ClientId id, wire::RequestHeader request, Error error,
                             std::string_view body) {
  Client* client = clients_.find(id);
  if (client == nullptr) return;
  client->is_on_errand = false;
  if (context_.settings.audit && request.op == Op::kReconfig) {
    context_.host.audit({client->caller, request.op, {}, body, error});
  }
  clients_.reply(*client, request, error, body);
}

bool Frontend::claims(const EntryHeader& header) {
  claimed_since_ = proposals_.claim(header);
  context_.tree().want_changes(clients_.watches().size() > 0);
  return claimed_since_.has_value();
}

// No earlier read may see this write. Among them a sync need not wait for its barrier: the write
// came later, so all that had been committed by then lies before it in the log.
void Frontend::will_execute() {
  asker_ = clients_.find(proposals_.next_client());
  if (asker_ == nullptr || !has_read_in_front(*asker_)) return;
  answer_queued(*asker_, Urgency::kBeforeItsWrite);
}

void Frontend::executed(const Outcome& outcome) {
  Client* asker = std::exchange(asker_, nullptr);
  const Op op = outcome.header.op;
  if (op == Op::kCreateSession || op == kResumeSession || op == Op::kCloseSession) {
    session_changed(outcome, asker);
  } else {
    clients_.send_changes();
  }
  if (asker != nullptr && asker->queued_writes > 0 && !asker->is_closed())
    answer_write(*asker, outcome);
}

void Frontend::answer_write(Client& client, const Outcome& outcome) {
  if (outcome.error == Error::kSessionMoved) return clients_.close(client);
  client.queue.consume(kWriteMark.size());
  --client.queued;
  if (--client.queued_writes == 0) client.largest_queued_write = 0;
  if (context_.settings.audit) {
    context_.host.audit(
        {client.caller, outcome.header.op, outcome.request, outcome.reply, outcome.error});
  }
  clients_.reply(client, outcome.header, outcome.error, outcome.reply);
  note_latency(client, context_.traffic.writes, context_.now - *claimed_since_, 1);
  if (!has_read_in_front(client)) return;
  answer_queued(client, Urgency::kIfConvenient);
  if (has_read_in_front(client)) wait(client);
}

// Answers the reads at the front of the queue.
void Frontend::answer_queued(Client& client, Urgency urgency) {
  while (has_read_in_front(client) && !client.is_closed()) {
    wire::Reader queue(client.queue.view());
    wire::Reader request(queue.take<std::string_view>());
    const auto header = request.take<wire::RequestHeader>();
    const Time came_at(queue.take<int64_t>());
    const auto effort = queue.take<uint64_t>();
    const bool is_synced = header.op != Op::kSync || contact_.has_passed(queue.take<uint64_t>());
    if (urgency == Urgency::kIfConvenient) {
      if (!is_synced || !may_read(client, header.op, request.rest(), effort)) break;
    } else if (client.effort >
               std::max(kMaxEffortBeforeWrite, context_.settings.limits.unsent_bytes_per_client)) {
      clients_.close_over_limit(client, "replies to the reads before a write");
      break;
    }
    if (header.op == Op::kPing && client.pings_answered_early > 0) {
      --client.pings_answered_early;
    } else {
      if (header.op == Op::kPing) {
        --client.queued_pings;
        client.pings_wait_since = context_.now;
      }
      reads_.answer(client, header, request.rest());
      note_latency(client, context_.traffic.reads, context_.now - came_at, 1);
    }
    client.queue.consume(client.queue.size() - queue.rest().size());
    --client.queued;
    client.queued_effort -= effort;
  }
  context_.tree().want_changes(clients_.watches().size() > 0);  // A read may have set the first.
}

void Frontend::carry_on(Client& client) {
  client.effort = 0;
  answer_queued(client, Urgency::kIfConvenient);
  client.in.consume(take_up(client, client.in.view()));
  clients_.trim(client.in);
  wait(client);
}

// Arranges for carry_on() while it has something to wait for, and holds back its further bytes.
void Frontend::wait(Client& client) {
  if (client.is_closed()) return;
  const size_t wanted = wire::peek_frame(client.in.view(), 0).size;
  const bool pause = client.is_stalled && std::max(client.in.size(), wanted) >= kMaxUnreadBytes;
  if (std::exchange(client.is_paused, pause) != pause) context_.host.pause_client(client.id, pause);
  const bool has_work = client.is_stalled || has_read_in_front(client);
  if (has_work && !client.is_blocked && !std::exchange(client.is_waiting, true)) {
    waiting_.push_back(client.id);
    if (client.effort >= Reads::kEffortPerTurn) context_.host.ask_for_turn();
  }
}

void Frontend::resume() {
  if (waiting_.empty()) return;
  std::vector<ClientId> waiting = std::exchange(waiting_, {});
  // The first may take all the room that there is, so they take turns at being first.
  std::ranges::rotate(waiting, waiting.begin() + 1);
  for (const ClientId id : waiting) {
    if (Client* client = clients_.find(id)) {
      client->is_waiting = false;
      carry_on(*client);
    }
  }
}

void Frontend::note_latency(Client& client, Latencies& latencies, Time latency, uint64_t requests) {
  latencies.record(latency, requests);
  ClientTraffic& traffic = client.traffic;
  traffic.min_latency =
      traffic.last_reply_at == Time() ? latency : std::min(traffic.min_latency, latency);
  traffic.max_latency = std::max(traffic.max_latency, latency);
  traffic.total_latency += latency * static_cast<int64_t>(requests);
  traffic.last_latency = latency;
  traffic.last_reply_at = context_.now;
}

}  // namespace qfs::replica
