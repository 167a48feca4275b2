#include "quorum/replica/proposals.h"

#include "protocol/wire/check.h"

namespace qfs::replica {

Proposals::Proposals(Context& context, Peers& peers)
    : context_(context), peers_(peers), stream_(random_nonzero(context.host)) {}

void Proposals::add(ClientId client, std::string_view caller, std::string_view record) {
  const size_t enough = std::min(context_.settings.slice_bytes, context_.node.batch_bytes() / 2);
  if (!last_is_open_ || batches_.back().records.size() >= enough) {
    batches_.push_back({{}, context_.now});
    last_is_open_ = true;
    open_client_.reset();
  }
  wire::Buffer& records = batches_.back().records;
  if (open_client_ != client) {
    open_client_ = client;
    records.append(caller);
    bytes_ += caller.size();
    runs_.push_back({client, 0});
  }
  records.append(record);
  bytes_ += record.size();
  ++runs_.back().records;
}

void Proposals::flush() {
  const consensus::Node& node = context_.node;
  if (node.leader() == kNobody || context_.state.applied().epoch != node.epoch()) return;
  if (epoch_ != node.epoch()) {
    epoch_ = node.epoch();
    first_sequence_ = sent_ = 0;
  }
  last_is_open_ = false;
  for (; sent_ < batches_.size(); ++sent_) {
    const Proposal proposal{epoch_, stream_, first_sequence_ + sent_,
                            batches_[sent_].records.view()};
    node.leading() != nullptr ? accept(proposal) : peers_.send(node.leader(), proposal);
  }
}

void Proposals::forget_all() {
  stream_ = random_nonzero(context_.host);
  batches_.clear();
  runs_.clear();
  first_sequence_ = sent_ = bytes_ = 0;
  last_is_open_ = false;
}

std::optional<Time> Proposals::claim(const EntryHeader& header) {
  if (header.stream != stream_) return std::nullopt;
  QFS_CHECK(!batches_.empty() && context_.state.applied().epoch == epoch_);
  const Time begun = batches_.front().begun;
  bytes_ -= batches_.front().records.size();
  batches_.pop_front();
  ++first_sequence_;
  if (sent_ > 0) --sent_;
  return begun;
}

ClientId Proposals::next_client() {
  QFS_CHECK(!runs_.empty());
  const ClientId client = runs_.front().client;
  if (--runs_.front().records == 0) runs_.pop_front();
  return client;
}

void Proposals::accept(const Proposal& proposal) {
  if (proposal.epoch != context_.node.epoch() || !context_.node.is_established()) return;
  if (std::exchange(led_epoch_, proposal.epoch) != proposal.epoch) next_sequences_.clear();
  uint64_t& next = next_sequences_[proposal.stream];
  if (proposal.sequence != next) return;
  ++next;
  append_entry(proposal.stream, proposal.records);

  Traffic& traffic = context_.traffic;
  const auto size = static_cast<int64_t>(proposal.records.size());
  traffic.min_proposal_bytes =
      traffic.last_proposal_bytes < 0 ? size : std::min(traffic.min_proposal_bytes, size);
  traffic.max_proposal_bytes = std::max(traffic.max_proposal_bytes, size);
  traffic.last_proposal_bytes = size;
}

// Chores are never proposed again, so a deposed leader's verdict on a session dies with its epoch.
void Proposals::propose_chores(std::string_view records) {
  if (!records.empty()) append_entry(0, records);
}

void Proposals::append_entry(uint64_t stream, std::string_view records) {
  std::string payload;
  payload.reserve(EntryHeader::kEncodedSize + records.size());
  payload.resize(EntryHeader::kEncodedSize);
  wire::store(wire::store(payload.data(), context_.host.wall_time_ms()), stream);
  payload.append(records);
  context_.node.propose(std::move(payload));
}

}  // namespace qfs::replica
