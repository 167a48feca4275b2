#include "quorum/replica/errands.h"

#include <spdlog/spdlog.h>

#include "quorum/replica/reconfig.h"
#include "quorum/tree/grants.h"

namespace qfs::replica {
namespace {

using wire::Error;
using wire::Op;

constexpr std::chrono::seconds kTimeToAppear{2};  // For new members, once they are dialled.
constexpr std::chrono::seconds kTimeToCatchUp{60};
constexpr std::chrono::seconds kTimeToHandOver{5};

}  // namespace

Errands::Errands(Context& context, Peers& peers, Clients& clients, Frontend& frontend,
                 Contact& contact)
    : context_(context),
      peers_(peers),
      clients_(clients),
      frontend_(frontend),
      contact_(contact),
      next_token_(random_nonzero(context.host)) {}

void Errands::start(Client& client, wire::RequestHeader request, std::string_view body) {
  const consensus::Node& node = context_.node;
  const Errand errand{next_token_++, client.caller, request.op, body};
  asked_.emplace(errand.token, Asked{client.id, request, node.leader(), context_.now});
  node.leading() != nullptr ? handle(node.leader(), errand) : peers_.send(node.leader(), errand);
}

void Errands::handle(MemberId /*from*/, const ErrandResult& result) {
  const auto asked = asked_.find(result.token);
  if (asked != asked_.end()) asked->second.result = result;
}

void Errands::peer_down(MemberId peer) {
  for (auto& [token, asked] : asked_) {
    if (asked.leader == peer && !asked.result) asked.result = {token, Error::kConnectionLoss};
  }
}

void Errands::advance() {
  if (change_) advance_change();
  std::erase_if(asked_, [&](const auto& entry) { return try_to_finish(entry.second); });
}

bool Errands::try_to_finish(const Asked& asked) {
  Client* client = clients_.find(asked.client);
  if (client == nullptr) return true;
  const Time waited = context_.now - asked.at;
  if (asked.result ? asked.result->error == Error::kConnectionLoss : waited > 2 * kTimeToCatchUp) {
    clients_.close(*client);  // That is how a client is told that the outcome is unknown.
    return true;
  }
  if (!asked.result || context_.applied() < asked.result->index) return false;

  ErrandResult result = *asked.result;
  if (asked.request.op == Op::kTransferLeader && result.error == Error::kOk) {
    const auto successor = wire::Reader(result.body).take<MemberId>();
    if (!contact_.is_current() || context_.node.leader() != successor) {
      if (waited < kTimeToHandOver) return false;
      result.error = Error::kRequestTimeout;
    }
  }
  frontend_.finish_errand(asked.client, asked.request, result.error, result.body);
  return true;
}

void Errands::answer(MemberId asker, const ErrandResult& result) {
  asker == context_.settings.id ? handle(asker, result) : peers_.send(asker, result);
}

void Errands::handle(MemberId from, const Errand& errand) {
  if (!context_.node.is_established()) return answer(from, {errand.token, Error::kConnectionLoss});
  if (errand.op == Op::kTransferLeader) return answer(from, hand_over(errand));
  const Error error = begin_change(from, errand);
  if (error != Error::kOk) answer(from, {errand.token, error});
}

ErrandResult Errands::hand_over(const Errand& errand) {
  consensus::Node& node = context_.node;
  MemberId successor = kNobody;
  if (!wire::Reader(errand.body).read(successor)) return {errand.token, Error::kMarshallingError};
  if (!tree::Grants(*context_.tree().acl("/")).permits(errand.caller, wire::perm::kAdmin)) {
    return {errand.token, Error::kNoAuth};
  }
  if (successor != context_.settings.id) {
    if (!node.hand_over(successor)) return {errand.token, Error::kBadArguments};
    successor = node.leading()->successor;
  }
  wire::Buffer body;
  wire::Writer(body).write(successor);
  return {errand.token, Error::kOk, 0, std::string(body.view())};
}

// The checks come in ZooKeeper's order, which ends with the ACL.
Error Errands::begin_change(MemberId asker, const Errand& errand) {
  const consensus::Node& node = context_.node;
  const tree::Tree& tree = context_.tree();
  if (!context_.settings.reconfig) return Error::kReconfigDisabled;
  if (context_.is_standalone()) return Error::kUnimplemented;
  if (change_ || !node.may_change_members() ||
      context_.applied() < node.log().last_membership_index()) {
    return Error::kReconfigInProgress;
  }
  auto servers = plan_reconfig(errand.body, tree.data(tree::kConfigPath).value_or(""),
                               context_.settings.min_voters);
  if (!servers) return servers.error();
  // Nobody is dialled on the word of a caller without the right to add them.
  if (!tree::Grants(*tree.acl(tree::kConfigPath)).permits(errand.caller, wire::perm::kWrite)) {
    return has_live_quorum(*servers, false) ? Error::kNoAuth : Error::kNewConfigNoQuorum;
  }
  peers_.expect(*servers);
  change_ = Change{asker, errand.token, std::move(*servers), node.epoch(), context_.now};
  return Error::kOk;
}

bool Errands::has_live_quorum(const std::vector<wire::ServerLine>& servers, bool caught_up) const {
  return is_quorum(consensus::Membership{.members = members_from(servers)}, [&](MemberId id) {
    return caught_up ? context_.node.is_caught_up(id)
                     : id == context_.settings.id || peers_.is_trusted(id);
  });
}

void Errands::advance_change() {
  consensus::Node& node = context_.node;
  if (change_->joint != 0 && context_.applied() > change_->joint) {
    const consensus::Membership& applied = node.log().membership_at(context_.applied());
    if (applied.outgoing.empty() && applied.members == members_from(change_->servers)) {
      return end_change(Error::kOk);
    }
  }
  if (node.leading() == nullptr || node.epoch() != change_->epoch) {
    return end_change(Error::kConnectionLoss);
  }
  if (change_->joint != 0) return;

  if (has_live_quorum(change_->servers, true)) {
    spdlog::info("changing the members");
    node.change_members(members_from(change_->servers));
    change_->joint = node.log().last().index;
  } else if (context_.now - change_->at >
             (has_live_quorum(change_->servers, false) ? kTimeToCatchUp : kTimeToAppear)) {
    end_change(Error::kNewConfigNoQuorum);
  }
}

void Errands::end_change(Error error) {
  const tree::Tree& tree = context_.tree();
  wire::Buffer body;
  wire::Writer(body).write(tree.data(tree::kConfigPath), *tree.stat(tree::kConfigPath));
  answer(change_->asker, {change_->token, error, context_.applied(), std::string(body.view())});
  change_.reset();
  peers_.expect({});
}

}  // namespace qfs::replica
