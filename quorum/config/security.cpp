// TLS, SASL and ACL settings. One that cannot be honoured is an error, never passed over.

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>

#include "protocol/security/files.h"
#include "protocol/wire/text.h"
#include "quorum/config/sections.h"

namespace qfs::config {
namespace {

constexpr std::string_view kJaasKey = "java.security.auth.login.config";

security::Store read_store(Keys& keys, const std::string& prefix, const ReadFile& read_file) {
  security::Store store{keys.text(prefix + "location"), keys.text(prefix + "password"),
                        keys.text(prefix + "type")};
  if (const std::string path = keys.text(prefix + "passwordPath"); !path.empty()) {
    const auto text = read_file(path).and_then(security::plain_text);
    if (!text) keys.fail(prefix + "passwordPath", text.error());
    if (text) store.password = text->substr(0, text->find('\n'));
  }
  return store;
}

security::ClientAuth read_client_auth(Keys& keys, const std::string& key) {
  const std::string value = boost::to_lower_copy(keys.text(key));
  if (value == "none") return security::ClientAuth::kNone;
  if (value == "want") return security::ClientAuth::kWant;
  if (!value.empty() && value != "need") keys.fail(key, "expected none, want or need");
  return security::ClientAuth::kNeed;
}

void refuse_if_true(Keys& keys, const std::string& key, std::string_view why) {
  if (keys.flag(key)) keys.fail(key, why);
}

// `prefix` is "ssl." or "ssl.quorum.".
std::optional<security::TlsOptions> read_tls(Keys& keys, const std::string& prefix, bool wanted,
                                             const ReadFile& read_file) {
  security::TlsOptions options{.key_store = read_store(keys, prefix + "keyStore.", read_file),
                               .key_file = keys.text(prefix + "keyStore.keyLocation"),
                               .trust_store = read_store(keys, prefix + "trustStore.", read_file),
                               .client_auth = read_client_auth(keys, prefix + "clientAuth"),
                               .verify_hostname = keys.flag(prefix + "hostnameVerification", true),
                               .protocols = keys.text(prefix + "enabledProtocols"),
                               .cipher_suites = keys.text(prefix + "ciphersuites")};
  if (keys.text(prefix + "protocol") == "TLSv1.2" && options.protocols.empty()) {
    options.protocols = "TLSv1.2";
  }
  keys.text(prefix + "handshakeDetectionTimeoutMillis");
  keys.text(prefix + "sslProvider");
  refuse_if_true(keys, prefix + "crl", "certificate revocation lists are not supported");
  refuse_if_true(keys, prefix + "ocsp", "OCSP is not supported");
  if (!wanted) return std::nullopt;
  if (options.key_store.location.empty()) keys.fail(prefix + "keyStore.location", "TLS needs it");
  if (options.trust_store.location.empty() && options.client_auth != security::ClientAuth::kNone) {
    keys.fail(prefix + "trustStore.location", "checking certificates needs it");
  }
  return options;
}

void read_client_tls(Keys& keys, const ReadFile& read_file, Config& config) {
  Clients& clients = config.clients;
  keys.read("client.portUnification", clients.port_unification);
  clients.tls =
      read_tls(keys, "ssl.", clients.secure.port != 0 || clients.port_unification, read_file);
  config.replica.rules.x509_scheme = clients.tls.has_value();
  keys.read("X509AuthenticationProvider.superUser", clients.x509_super_user);
  refuse_if_true(keys, "ssl.clientHostnameVerification",
                 "checking clients' host names is not supported");
  if (const std::string scheme = keys.text("ssl.authProvider");
      !scheme.empty() && scheme != "x509") {
    keys.fail("ssl.authProvider", "only x509 is supported");
  }
}

void read_peer_tls(Keys& keys, const ReadFile& read_file, Config& config) {
  Peers& peers = config.peers;
  keys.read("sslQuorum", peers.use_tls);
  keys.read("portUnification", peers.port_unification);
  const bool wanted = (peers.use_tls || peers.port_unification) && !config.replica.servers.empty();
  peers.tls = read_tls(keys, "ssl.quorum.", wanted, read_file);
  peers.verify_dialler_name = keys.flag("ssl.quorum.clientHostnameVerification", true) &&
                              peers.tls && peers.tls->verify_hostname;
  for (const char* key : {"enableSasl", "learnerRequireSasl", "serverRequireSasl"}) {
    refuse_if_true(keys, fmt::format("quorum.auth.{}", key),
                   "SASL between members is not supported; use sslQuorum");
  }
}

void read_providers(Keys& keys, tree::Rules& rules) {
  for (const std::string& key : keys.starting_with("authProvider.")) {
    const std::string name = keys.text(key);
    const auto is = [&](std::string_view kind) {
      return name == fmt::format("org.apache.zookeeper.server.auth.{}AuthenticationProvider", kind);
    };
    rules.sasl_scheme = rules.sasl_scheme || is("SASL");
    rules.x509_scheme = rules.x509_scheme || is("X509");
    if (!is("SASL") && !is("X509") && !is("Digest") && !is("IP")) {
      keys.fail(key, fmt::format("the Java class {:?} is not supported; ZooKeeper's SASL, X509, "
                                 "Digest and IP providers are",
                                 name));
    }
  }
}

void read_sasl(Keys& keys, const ReadFile& read_file, Config& config) {
  for (const std::string& key : keys.starting_with("superUser")) {
    config.clients.sasl_super_users.insert(keys.text(key));
  }
  std::string section = "Server";
  keys.read("sasl.serverconfig", section);
  const bool remove_host = keys.flag("kerberos.removeHostFromPrincipal");
  const bool remove_realm = keys.flag("kerberos.removeRealmFromPrincipal");
  const std::string path = keys.text(kJaasKey);
  if (path.empty()) {
    if (!config.replica.rules.sasl_scheme) return;
    config.notes.push_back(fmt::format("no SASL login can succeed until {} is set here", kJaasKey));
    return;
  }
  const auto bytes = read_file(path);
  if (!bytes) return keys.fail(kJaasKey, bytes.error());
  const auto jaas = security::parse_jaas(*bytes);
  if (!jaas) return keys.fail(kJaasKey, path + ": " + jaas.error());
  // As in ZooKeeper: one file often serves many programs, and may have nothing for the server.
  if (section == "Server" && !jaas->contains(section)) {
    config.notes.push_back(
        fmt::format("no SASL login can succeed: {} has no Server section", path));
    return;
  }
  auto options = security::sasl_server_options(*jaas, section);
  if (!options) return keys.fail(kJaasKey, path + ": " + options.error());
  options->remove_host = remove_host;
  options->remove_realm = remove_realm;
  config.clients.sasl = std::move(*options);
  config.replica.rules.sasl_scheme = true;
}

void read_digest(Keys& keys, replica::Settings& settings) {
  const std::string prefix = "DigestAuthenticationProvider.";
  keys.read(prefix + "superDigest", settings.super_digest);
  if (!settings.super_digest.empty() && wire::split(settings.super_digest, ':').size() != 2) {
    keys.fail(prefix + "superDigest", "expected USER:HASH");
  }
  keys.read(prefix + "digestAlg", settings.digest_algorithm);
  EVP_MD* algorithm = EVP_MD_fetch(nullptr, settings.digest_algorithm.c_str(), nullptr);
  if (algorithm == nullptr || EVP_MD_get_size(algorithm) <= 0) {
    keys.fail(prefix + "digestAlg", "not a hash that OpenSSL knows");
  }
  EVP_MD_free(algorithm);
  if (!keys.flag(prefix + "enabled", true)) {
    keys.fail(prefix + "enabled", "the digest scheme cannot be turned off");
  }
}

void read_enforcement(Keys& keys, Config& config) {
  std::vector<std::string>& schemes = config.replica.required_schemes;
  const std::vector<std::string> listed = keys.list("enforce.auth.schemes");
  std::string_view key = "enforce.auth.schemes";
  if (keys.flag("enforce.auth.enabled")) {
    schemes = listed;
    if (schemes.empty()) keys.fail(key, "enforce.auth.enabled needs at least one");
  }
  if (keys.flag("sessionRequireClientSASLAuth")) {
    key = "sessionRequireClientSASLAuth";
    schemes = {"sasl"};
  }
  for (const std::string& scheme : schemes) {
    if (scheme == "sasl") {
      if (!config.clients.sasl) keys.fail(key, fmt::format("SASL needs the key {}", kJaasKey));
    } else if (scheme == "x509") {
      if (!config.clients.tls) keys.fail(key, "x509 needs secureClientPort");
    } else if (scheme != "digest" && scheme != "ip") {
      keys.fail(key, fmt::format("{:?} is none of digest, ip, sasl and x509", scheme));
    }
  }
}

// An unknown key in one of these families is most likely a misspelt or newer protection.
void refuse_unknown(Keys& keys) {
  constexpr std::array kFamilies{"ssl",
                                 "secureclient",
                                 "authprovider",
                                 "enforce.auth",
                                 "sessionrequire",
                                 "kerberos.",
                                 "audit.",
                                 "security.",
                                 "ensembleauthname",
                                 "metricsprovider.ssl.",
                                 "digestauthenticationprovider.",
                                 "x509authenticationprovider."};
  for (const std::string& key : keys.unused()) {
    const std::string lower = boost::to_lower_copy(key);
    if (std::ranges::any_of(kFamilies, [&](const char* name) { return lower.starts_with(name); })) {
      keys.fail(key, "this security setting is not supported (or is misspelt)");
    }
  }
}

}  // namespace

void read_security(Keys& keys, const ReadFile& read_file, Config& config) {
  read_client_tls(keys, read_file, config);
  read_peer_tls(keys, read_file, config);
  keys.flag("sslQuorumReloadCertFiles");  // Certificates are always reloaded.
  keys.flag("client.certReload");
  read_providers(keys, config.replica.rules);
  read_sasl(keys, read_file, config);
  read_digest(keys, config.replica);
  read_enforcement(keys, config);
  // Apache takes no other spelling, so `true` must not open a tree that was closed.
  config.replica.rules.skip_acl = keys.text("skipACL") == "yes";
  if (config.replica.rules.skip_acl) config.notes.emplace_back("skipACL=yes: no ACL is checked");
  keys.read("audit.enable", config.replica.audit);
  if (const std::string name = keys.text("audit.impl.class");
      !name.empty() && !name.starts_with("org.apache.zookeeper.audit.")) {
    keys.fail("audit.impl.class", "Java classes are not supported; see audit.file");
  }
  keys.read("audit.file", config.audit_file);
  if (config.admin.http.port != 0) {
    for (const char* key : {"admin.forceHttps", "admin.needClientAuth"}) {
      refuse_if_true(keys, key, "the admin port speaks only plain HTTP");
    }
  }
  refuse_unknown(keys);
}

}  // namespace qfs::config
