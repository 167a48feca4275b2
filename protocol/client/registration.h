#pragma once

#include "protocol/client/client.h"

namespace qfs::client {

// Keeps an ephemeral node in being: it is created again if it is deleted, and in a new session if
// this one expires. Missing parents are created. It must not outlive its client, and its node
// stays until the session ends.
class Registration {
 public:
  // Each may be empty. None may destroy the registration.
  struct Handlers {
    std::function<void()> on_waiting;     // Another session, perhaps a dead one, has the path.
    std::function<void()> on_registered;  // Each time that the node has been created.
    std::function<void(Error)> on_error;  // It tries again after a session timeout.
  };

  Registration(Client& client, std::string path, Bytes data, Handlers handlers);
  ~Registration() { client_.unlisten(listener_); }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

 private:
  void attempt();
  void on_found(const Result<Stat>& found);

  Client& client_;
  std::string path_;
  Bytes data_;
  Handlers handlers_;
  Error refusal_ = Error::kOk;    // Of the latest attempt.
  wire::Zxid announced_ = 0;      // The czxid of the node that the handlers know of.
  std::shared_ptr<bool> latest_;  // An attempt's callbacks hold it weakly.
  Client::ListenerId listener_;
  Timer retry_;
};

}  // namespace qfs::client
