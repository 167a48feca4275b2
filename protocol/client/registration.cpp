#include "protocol/client/registration.h"

#include "protocol/client/paths.h"
#include "protocol/wire/path.h"

namespace qfs::client {

Registration::Registration(Client& client, std::string path, Bytes data, Handlers handlers)
    : client_(client),
      path_(std::move(path)),
      data_(std::move(data)),
      handlers_(std::move(handlers)),
      listener_(client.listen({[this](State state) {
                                 if (state == State::kExpired) client_.renew_session();
                                 if (state == State::kConnected || state == State::kAuthFailed)
                                   attempt();
                               },
                               [this](const Event& event) {
                                 if (event.path == path_) attempt();
                               }})),
      retry_(client.loop()) {
  attempt();
}

// Safe to repeat at any time: whose the node is, is read from the node.
void Registration::attempt() {
  retry_.cancel();
  latest_ = std::make_shared<bool>();
  const std::weak_ptr<bool> latest = latest_;
  create_path(client_, std::string(wire::parent_of(path_)), CreateMode::kPersistent,
              [this, latest](Error error) {
                if (!latest.expired()) refusal_ = error;
              });
  client_.submit(Create{path_, data_, CreateMode::kEphemeral},
                 [this, latest](const Result<Created>& created) {
                   if (!latest.expired() && refusal_ == Error::kOk && !created)
                     refusal_ = created.error();
                 });
  client_.submit(Exists{path_, true}, [this, latest](const Result<Stat>& found) {
    if (!latest.expired()) on_found(found);
  });
}

void Registration::on_found(const Result<Stat>& found) {
  if (found && found->ephemeral_owner != 0) {
    const auto& handler = found->ephemeral_owner == client_.session_id() ? handlers_.on_registered
                                                                         : handlers_.on_waiting;
    if (std::exchange(announced_, found->czxid) != found->czxid && handler) handler();
    return;
  }
  Error error = found ? Error::kNodeExists : found.error();
  if (error == Error::kConnectionLoss || error == Error::kSessionExpired) return;
  if (error == Error::kNoNode) {
    // It vanished between the two requests.
    if (refusal_ == Error::kOk || refusal_ == Error::kNodeExists) return attempt();
    error = refusal_;
  }
  retry_.set(Clock::now() + client_.session_timeout(), [this] { attempt(); });
  if (handlers_.on_error) handlers_.on_error(error);
}

}  // namespace qfs::client
