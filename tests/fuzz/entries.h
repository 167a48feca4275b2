#pragma once

#include "quorum/replica/state_machine.h"
#include "tests/fuzz/target.h"

namespace qfs::fuzz {

// The records of a session that opens, and then makes all the example requests but the last.
inline std::string example_records() {
  wire::Buffer records;
  wire::Writer out(records);
  out.frame(wire::RequestHeader{0, wire::Op::kCreateSession},
            replica::SessionRecord{7, 4000, "hash"});
  out.frame(wire::RequestHeader{0, replica::kActAs},
            tree::Caller{7, 0, {{"digest", "a:b"}}, {.extended_types = true}});
  const std::vector<std::string> requests = example_requests();
  for (size_t i = 0; i + 1 < requests.size(); ++i) records.append(requests[i]);
  return std::string(records.view());
}

inline consensus::Entry entry_with(std::string_view records) {
  const std::string header(replica::EntryHeader::kEncodedSize, '\0');
  return {{1, 1},
          consensus::EntryKind::kData,
          std::make_shared<const std::string>(header + std::string(records))};
}

inline tree::Tree execute(tree::Tree tree, const std::vector<consensus::Entry>& entries) {
  replica::StateMachine state(std::move(tree), {});
  replica::Observer nobody;
  for (consensus::Entry entry : entries) {
    entry.position.index = state.applied().index + 1;
    state.apply(entry, nobody);
  }
  return std::move(state.tree());
}

}  // namespace qfs::fuzz
