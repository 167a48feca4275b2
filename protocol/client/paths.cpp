#include "protocol/client/paths.h"

namespace qfs::client {

void create_path(Client& client, const std::string& path, CreateMode mode,
                 std::function<void(Error)> done) {
  // An ancestor that exists may refuse with kNoAuth, so an error counts only if the path is
  // missing.
  const auto cause = std::make_shared<Error>(Error::kNoNode);
  for (size_t end = 0; path != "/" && end != std::string::npos;) {
    end = path.find('/', end + 1);
    client.submit(Create{path.substr(0, end), "", mode}, [cause](const Result<Created>& created) {
      if (!created && created.error() != Error::kNoNode && created.error() != Error::kNodeExists) {
        *cause = created.error();
      }
    });
  }
  client.submit(Exists{path}, [cause, done = std::move(done)](const Result<Stat>& found) {
    if (found || found.error() == Error::kNoAuth) return done(Error::kOk);
    done(found.error() == Error::kNoNode ? *cause : found.error());
  });
}

}  // namespace qfs::client
