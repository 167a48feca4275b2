#pragma once

// Sends random requests, and tells the ledger what the replies and events show.

#include "tests/sim/session.h"

namespace qfs::sim {

class Client final : public Session {
 public:
  Client(Stage& stage, const Plan& plan, Machines& machines, Ledger& ledger, size_t number,
         Action on_acknowledgement);

  void check_against(const tree::Tree& newest) const;

  // Only if it is connected.
  void reconfigure(const std::vector<wire::ServerLine>& servers);
  void transfer_leadership();

  // From now on it only tries for one more write and one more sync.
  void wind_down() { is_winding_down_ = true; }
  bool is_done() const { return is_done_; }

 private:
  void connected(bool is_new_session) override;
  void replied(Zxid zxid) override;
  void notified(Zxid zxid, const wire::WatchEvent& event) override;

  void keep_acting();
  void act();
  void set_up();
  void restore_watches();
  void set(size_t key, int32_t version);
  void get(size_t key, bool watch, Zxid not_before);
  void enqueue();
  void set_and_enqueue(size_t key, bool is_doomed);
  void lock_or_unlock();
  void stir();
  void set_quota();
  void list_queue();
  void back_up();
  void finish();
  std::string value_of(uint64_t number);
  void acknowledged(uint64_t number, Zxid frontier, const wire::ReplyHeader& reply);

  Ledger& ledger_;
  Action on_acknowledgement_;
  const bool watches_persist_;
  const bool is_idle_;  // Only its pings keep its session alive.
  bool is_set_up_ = false;
  bool holds_lock_ = false;
  bool is_winding_down_ = false;
  bool is_done_ = false;
  std::array<int32_t, kRegisters.size()> last_versions_{};
  // With a watch set and no event, the client may take the register to be at this version still.
  std::array<std::optional<int32_t>, kRegisters.size()> watched_;
  std::optional<size_t> watched_queue_size_;
};

}  // namespace qfs::sim
