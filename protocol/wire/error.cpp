#include "protocol/wire/error.h"

namespace qfs::wire {

std::string_view describe(Error error) {
  switch (error) {
    case Error::kOk: return "ok";
    case Error::kSystemError: return "system error";
    case Error::kRuntimeInconsistency: return "not run, because an earlier part failed";
    case Error::kDataInconsistency: return "data inconsistency";
    case Error::kConnectionLoss: return "connection lost";
    case Error::kMarshallingError: return "malformed request";
    case Error::kUnimplemented: return "operation not supported or not enabled";
    case Error::kOperationTimeout: return "operation timed out";
    case Error::kBadArguments: return "bad arguments";
    case Error::kUnknownSession: return "unknown session";
    case Error::kNewConfigNoQuorum: return "no quorum of the new members is up";
    case Error::kReconfigInProgress: return "another reconfiguration is under way";
    case Error::kApiError: return "API error";
    case Error::kNoNode: return "node does not exist";
    case Error::kNoAuth: return "not permitted by the ACL";
    case Error::kBadVersion: return "version does not match";
    case Error::kNoChildrenForEphemerals: return "an ephemeral node cannot have children";
    case Error::kNodeExists: return "node already exists";
    case Error::kNotEmpty: return "node has children";
    case Error::kSessionExpired: return "session expired";
    case Error::kInvalidCallback: return "invalid callback";
    case Error::kInvalidAcl: return "invalid ACL";
    case Error::kAuthFailed: return "authentication failed";
    case Error::kSessionMoved: return "session moved to another server";
    case Error::kNotReadOnly: return "server is read-only";
    case Error::kEphemeralOnLocalSession: return "a local session cannot own ephemeral nodes";
    case Error::kNoWatcher: return "no such watch";
    case Error::kRequestTimeout: return "request timed out";
    case Error::kReconfigDisabled: return "reconfiguration is disabled";
    case Error::kSessionClosedRequireAuth: return "server requires authentication";
    case Error::kQuotaExceeded: return "quota exceeded";
    case Error::kThrottled: return "request throttled";
  }
  return "unknown error";
}

}  // namespace qfs::wire
