#include "tests/sim/wiretap.h"

#include <boost/core/demangle.hpp>

#include "quorum/replica/peers.h"

namespace qfs::sim {
namespace {

// A record as `name=value ...`, less what is not a number.
template <class T>
std::string fields_of(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return std::to_string(static_cast<int64_t>(value));
  } else if constexpr (wire::Scalar<T>) {
    return std::to_string(value);
  } else if constexpr (std::is_same_v<T, consensus::Position>) {
    return fmt::format("{}:{}", value.epoch, value.index);
  } else if constexpr (wire::Record<T>) {
    std::string text;
    wire::for_each_member<T>([&](auto member) {
      text += fmt::format(" {}={}", member.name, fields_of(value.*member.pointer));
    });
    return text;
  } else {
    return "...";
  }
}

template <class... Records>
std::string describe(const std::variant<Records...>& message) {
  return std::visit(
      []<class T>(const T& record) {
        const std::string name = boost::core::demangle(typeid(T).name());
        return name.substr(name.rfind(':') + 1) + fields_of(record);
      },
      message);
}

}  // namespace

Moment Wiretap::hear(MemberId from, MemberId to, std::string_view payload) {
  wire::Reader in(payload);
  const auto outer = in.take<replica::PeerMessage>();
  if (!std::holds_alternative<replica::ForConsensus>(outer)) {
    if (stage_.is_traced()) stage_.trace("  m{}>m{} {}", from, to, describe(outer));
    return Moment::kOrdinary;
  }
  consensus::Message message;
  in.read(message.epoch, message.body);
  if (stage_.is_traced()) {
    stage_.trace("  m{}>m{} epoch {} {} +{}", from, to, message.epoch, describe(message.body),
                 in.rest().size());
  }
  if (const auto* append = std::get_if<consensus::Append>(&message.body)) {
    return hear(from, message.epoch, *append);
  }
  if (const auto* reply = std::get_if<consensus::AppendReply>(&message.body)) {
    if (reply->mismatch) ++stage_.tally["logs did not match"];
    if (std::exchange(stored_[from], reply->durable) < reply->durable) return Moment::kStored;
  } else if (const auto* vote = std::get_if<consensus::VoteReply>(&message.body)) {
    if (!vote->trial && vote->granted) return hear_vote(from, message.epoch, to);
  } else if (const auto* request = std::get_if<consensus::VoteRequest>(&message.body)) {
    if (!request->trial) hear_vote(from, message.epoch, from);
  }
  return Moment::kOrdinary;
}

void Wiretap::forget_failed_candidacies(MemberId member) {
  std::erase_if(votes_, [&](const auto& vote) {
    const auto [voter, epoch] = vote.first;
    return voter == member && vote.second == member && !leaders_.contains(epoch);
  });
}

Moment Wiretap::hear_vote(MemberId voter, consensus::Epoch epoch, MemberId candidate) {
  const MemberId first = votes_.try_emplace({voter, epoch}, candidate).first->second;
  stage_.require(first == candidate, "m{} voted for m{} and m{} in epoch {}", voter, first,
                 candidate, epoch);
  return Moment::kVoted;
}

Moment Wiretap::hear(MemberId from, consensus::Epoch epoch, const consensus::Append& append) {
  const auto [leader, is_new] = leaders_.try_emplace(epoch, from);
  stage_.require(leader->second == from, "epoch {} has two leaders", epoch);
  const consensus::Position entry = append.previous;
  if (entry.index <= append.committed) settled_.try_emplace(entry.index, entry.epoch, epoch);
  if (const auto known = settled_.find(entry.index); known != settled_.end()) {
    stage_.require(known->second.first == entry.epoch || epoch < known->second.second,
                   "m{} leads with another entry {} than was committed", from, entry.index);
  }
  if (is_new) {
    ++stage_.tally["leader elected"];
    return Moment::kElected;
  }
  if (append.committed <= committed_.index) return Moment::kOrdinary;
  const bool is_first = std::exchange(committed_, {epoch, append.committed}).epoch != epoch;
  return is_first ? Moment::kCommitted : Moment::kOrdinary;
}

}  // namespace qfs::sim
