#pragma once

// Session passwords, and the identities that a connection proves.

#include "quorum/replica/client.h"

namespace qfs::replica {

tree::PasswordHash hash_password(std::string_view password);

// Carries out an auth request. False if the connection must be refused.
bool authenticate(Client& client, const wire::AuthRequest& request, const Settings& settings);

// False past a limit.
bool add_identity(Client& client, wire::Identity identity, const Settings& settings);

// Brings up to date what the client keeps that follows from its caller.
void note_caller(Client& client, const Settings& settings);

bool has_scheme(const tree::Caller& caller, std::string_view scheme);

// For whoAmI: without password hashes.
std::vector<wire::Identity> public_names(const tree::Caller& caller);

}  // namespace qfs::replica
