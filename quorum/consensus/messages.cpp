#include "quorum/consensus/messages.h"

#include "quorum/consensus/membership.h"

namespace qfs::consensus {
namespace {

// Refuses entries that would break the log's invariants.
bool read_entries(wire::Reader& in, Epoch sender_epoch, Append& append) {
  Position last = append.previous;
  while (!in.rest().empty()) {
    Entry entry;
    std::string_view payload;
    if (!in.read(entry.position.epoch, entry.kind, payload)) return false;
    entry.position.index = last.index + 1;
    if (entry.position <= last || entry.position.epoch > sender_epoch) return false;
    if (entry.kind > EntryKind::kMembership) return false;
    if (entry.kind != EntryKind::kData && !decode_membership(payload)) return false;
    entry.payload = std::make_shared<const std::string>(payload);
    last = entry.position;
    append.entries.push_back(std::move(entry));
  }
  return true;
}

}  // namespace

void encode(const Message& message, wire::Writer& out) {
  out.write(message.epoch, message.body);
  if (const auto* append = std::get_if<Append>(&message.body)) {
    for (const Entry& entry : append->entries) {
      out.write(entry.position.epoch, entry.kind, *entry.payload);
    }
  }
}

std::optional<Message> decode_message(wire::Reader& in) {
  Message message;
  if (!in.read(message.epoch, message.body)) return std::nullopt;
  auto* append = std::get_if<Append>(&message.body);
  if (append != nullptr && !read_entries(in, message.epoch, *append)) return std::nullopt;
  return message;
}

}  // namespace qfs::consensus
