"""TLS, SASL, super users, enforced authentication and the audit log, with independent clients."""

import base64
import hashlib
import os
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from puresasl.client import SASLClient

from harness import DEADLINE, WireClient, free_port, records, wait_until
from harness.authorities import STORE_PASSWORD, CertificateAuthority, Kdc
from harness.ensemble import JAVA, ZOOKEEPER_CLASSPATH
from harness.records import Err, Op, Request

WHO_AM_I = Request(Op.WHO_AM_I, b"")
JAAS = "java.security.auth.login.config"


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def jaas(tmp_path):
    path = tmp_path / "jaas.conf"
    path.write_text('Server { org.apache.zookeeper.server.auth.DigestLoginModule required\n'
                    '  user_bob="bobs-secret" user_admin="admins-secret"; };')
    return path


def stores(ca, key_store, prefix="ssl."):
    return {prefix + "keyStore.location": key_store, prefix + "keyStore.password": STORE_PASSWORD,
            prefix + "trustStore.location": ca.certificate}


def secure_server(make_ensemble, ca, config=()):
    port = {"secureClientPort": free_port(), "secureClientPortAddress": "127.0.0.1"}
    return make_ensemble(1, {**port, **stores(ca, ca.issue("server")), **dict(config)})[1]


def tls_socket(member, ca, certificate, port=None):
    context = ssl.create_default_context(cafile=ca.certificate)
    if certificate:
        context.load_cert_chain(certificate)
    endpoint = ("127.0.0.1", port or member.settings()["secureClientPort"])
    return context.wrap_socket(socket.create_connection(endpoint, DEADLINE),
                               server_hostname="localhost")


def log_in(client, user, password):
    """The error of the last step of DIGEST-MD5."""
    sasl = SASLClient("zk-sasl-md5", "zookeeper", "DIGEST-MD5", username=user, password=password)
    challenge = client.ok(Request(Op.SASL, records.buffer(b"")))
    reply = client.call(Request(Op.SASL, records.buffer(sasl.process(challenge))))
    if reply.err == 0:
        sasl.process(reply.value)  # It checks that the server knew the password too.
    return reply.err


def java_whoami(address, **properties):
    """What Apache's own client is told that it is."""
    flags = [f"-D{key}={value}" for key, value in properties.items()]
    return subprocess.run(
        [*JAVA, *flags, "-cp", f"{ZOOKEEPER_CLASSPATH}:/usr/share/java/commons-cli.jar",
         "org.apache.zookeeper.ZooKeeperMain", "-server", address, "whoami"],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=DEADLINE).stdout


def digest_of(credential, algorithm="sha1"):
    hashed = base64.b64encode(hashlib.new(algorithm, credential.encode()).digest()).decode()
    return f"{credential.split(':')[0]}:{hashed}"


@pytest.mark.parametrize("threads", [0, 2])
def test_a_certificate_is_an_identity(make_ensemble, ca, threads, tmp_path):
    member = secure_server(make_ensemble, ca, {
        "clientThreads": threads, "X509AuthenticationProvider.superUser": "CN=root",
        "ssl.keyStore.location": ca.issue("packed").with_suffix(".p12")})
    data = os.urandom(10**6)
    with WireClient(tls_socket(member, ca, ca.issue("alice", "/O=Us/CN=alice"))) as alice:
        alice.ok(records.create("/hers", data, acl=[(31, "auth", "")]))
        assert alice.ok(records.get_acl("/hers"))[0] == [(31, "x509", "CN=alice,O=Us")]
        assert all(got == data for got, _ in alice.all_ok([records.get_data("/hers")] * 30))
        alice.close_session()
    for name, error in ("bob", Err.NO_AUTH), ("root", Err.OK):
        with WireClient(tls_socket(member, ca, ca.issue(name))) as other:
            assert other.call(records.get_data("/hers")).err == error
    assert member.wire().call(records.get_data("/hers")).err == Err.NO_AUTH
    with tls_socket(member, ca, ca.issue("bob")) as asker:
        asker.sendall(b"ruok")
        assert asker.makefile().read() == "imok"

    for certificate in None, CertificateAuthority(tmp_path).issue("root"):
        with pytest.raises(OSError):
            WireClient(tls_socket(member, ca, certificate))
    with pytest.raises((OSError, AssertionError)):
        WireClient(("127.0.0.1", member.settings()["secureClientPort"]))
    wait_until(lambda: "did not return a certificate" in member.log())


def test_a_crowd_of_handshakes_is_served(make_ensemble, ca):
    member, bob = secure_server(make_ensemble, ca), ca.issue("bob")

    def visit(_):
        with WireClient(tls_socket(member, ca, bob)) as client:
            return client.session_id

    member.pause()
    with ThreadPoolExecutor(60) as crowd:
        sessions = crowd.map(visit, range(60))
        port = member.settings()["secureClientPort"]
        wait_until(lambda: subprocess.getoutput(f"ss -Htn sport = {port}").count("ESTAB") == 60)
        member.resume()
        assert len(set(sessions)) == 60


def test_apaches_client_with_tls_and_sasl_together(make_ensemble, ca, jaas, tmp_path):
    member = secure_server(make_ensemble, ca, {JAAS: jaas, "sessionRequireClientSASLAuth": True})
    (tmp_path / "client.conf").write_text(
        'Client { org.apache.zookeeper.server.auth.DigestLoginModule required\n'
        '  username="bob" password="bobs-secret"; };')
    said = java_whoami(f"localhost:{member.settings()['secureClientPort']}", **{
        JAAS: tmp_path / "client.conf", "zookeeper.client.secure": "true",
        "zookeeper.clientCnxnSocket": "org.apache.zookeeper.ClientCnxnSocketNetty",
        "zookeeper.ssl.trustStore.type": "PEM",
        **stores(ca, ca.issue("java").with_suffix(".p12"), "zookeeper.ssl.")})
    assert "sasl: bob\n" in said and "x509: CN=java\n" in said


def test_one_port_takes_both_when_unified(make_ensemble, ca):
    member = make_ensemble(1, {"client.portUnification": True, "ssl.clientAuth": "want",
                               **stores(ca, ca.issue("server"))})[1]
    address = ("ip", "127.0.0.1")
    assert member.wire().ok(WHO_AM_I) == [address]
    for certificate, more in (None, []), (ca.issue("bob"), [("x509", "CN=bob")]):
        with WireClient(tls_socket(member, ca, certificate, member.client_port)) as client:
            assert client.ok(WHO_AM_I) == [address, *more]


def test_certificates_are_reloaded_and_broken_ones_are_not(make_ensemble, ca):
    store, bob = ca.issue("renewed", "/CN=first"), ca.issue("bob")
    member = secure_server(make_ensemble, ca, {"ssl.keyStore.location": store})

    def subject():
        with tls_socket(member, ca, bob) as connection:
            return connection.getpeercert()["subject"][0][0][1]

    with WireClient(tls_socket(member, ca, bob)) as early:
        store.write_text("half a file")
        wait_until(lambda: "keeping the old TLS certificates" in member.log())
        assert subject() == "first"
        ca.issue("renewed", "/CN=second")
        wait_until(lambda: subject() == "second")
        early.ok(records.create("/still-here"))


def test_a_key_store_that_cannot_be_opened_stops_the_start(make_ensemble, ca):
    store = ca.issue("packed").with_suffix(".p12")
    member = make_ensemble(1, {"secureClientPort": free_port(), **stores(ca, store),
                               "ssl.keyStore.password": "not-it"}, start=False)[1]
    assert member.spawn().wait_exit() == 1
    assert f"{store}: wrong password" in member.log() and "not-it" not in member.log()


@pytest.mark.parametrize("flaw", ["authority", "name", "plain"])
def test_members_link_only_with_the_right_certificate(make_ensemble, ca, tmp_path, flaw):
    good = {"sslQuorum": True, **stores(ca, ca.issue("member"), "ssl.quorum.")}
    ensemble = make_ensemble(3, good)
    data = os.urandom(10**6)
    ensemble[1].wire().ok(records.create("/large", data))
    outsider = ensemble[3]
    outsider.stop()
    links = [member.log().count("linked to member 3 over TLS") for member in ensemble]
    key = "ssl.quorum.keyStore.location"
    outsider.config, complaint = {
        "authority": ({key: CertificateAuthority(tmp_path).issue("x")}, "unknown ca"),
        "name": ({key: ca.issue("x", names="DNS:elsewhere")}, "certificate of member 3 is not for"),
        "plain": ({"sslQuorum": False}, "sslQuorum is set on one side only"),
    }[flaw]
    outsider.write_config()
    outsider.start()
    wait_until(lambda: complaint in outsider.log())
    assert outsider.mode() is None
    assert links == [member.log().count("linked to member 3") for member in ensemble]
    outsider.stop()
    outsider.config = {}
    outsider.write_config()
    client = outsider.start().wait_serving().wire()
    assert client.all_ok([records.sync(), records.get_data("/large")])[1][0] == data


def test_an_ensemble_moves_to_tls_one_member_at_a_time(make_ensemble, ca):
    ensemble = make_ensemble(3, stores(ca, ca.issue("member"), "ssl.quorum."))
    for step in {"portUnification": True}, {"sslQuorum": True}, {"portUnification": False}:
        ensemble.config.update(step)
        for member in ensemble:
            member.stop()
            member.write_config()
            member.start()
            wait_until(lambda: ensemble.leader().mntr().get("zk_synced_followers") == "2")
    links = [line for line in ensemble[1].log().splitlines() if "linked to" in line]
    assert links[-1].endswith("over TLS") and not links[0].endswith("over TLS")


def test_sasl_users_and_their_super_user(make_ensemble, jaas):
    member = make_ensemble(1, {JAAS: jaas, "superUser": "admin"})[1]
    bob, admin, guesser = member.wire(), member.wire(), member.wire()
    assert log_in(bob, "bob", "bobs-secret") == 0
    bob.ok(records.create("/his", acl=[(31, "sasl", "bob")]))
    assert admin.call(records.get_data("/his")).err == Err.NO_AUTH
    assert log_in(admin, "admin", "admins-secret") == 0
    admin.ok(records.get_data("/his"))
    assert log_in(guesser, "admin", "bobs-secret") == Err.AUTH_FAILED
    assert guesser.wait_closed() == []
    assert member.mntr()["zk_auth_failed_count"] == "1"


def test_sasl_fails_where_it_is_not_configured(standalone):
    assert standalone.wire().call(Request(Op.SASL, records.buffer(b""))).err == Err.AUTH_FAILED


def test_kerberos_with_kazoo_and_with_apaches_client(make_ensemble, tmp_path):
    script = """if True:
        import sys
        from kazoo.client import KazooClient
        from kazoo.security import make_acl
        client = KazooClient(sys.argv[1], sasl_options={"mechanism": "GSSAPI"})
        client.start(60)
        client.create("/mine", acl=[make_acl("auth", "", all=True)])
        print(client.get_acls("/mine")[0][0].id.id)"""
    with Kdc(tmp_path) as kdc:
        (tmp_path / "jaas.conf").write_text(f"""Server {{
            com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true
            keyTab="{kdc.keytab('zookeeper/127.0.0.1')}" principal="zookeeper/127.0.0.1"; }};""")
        member = make_ensemble(1, {
            JAAS: tmp_path / "jaas.conf", "kerberos.removeHostFromPrincipal": True,
            "kerberos.removeRealmFromPrincipal": True}, start=False)[1]
        member.env = kdc.env
        member.start()
        env = {**os.environ, **kdc.env, "KRB5_CLIENT_KTNAME": kdc.keytab("app/host")}
        assert subprocess.check_output(["/usr/bin/python3", "-c", script, member.address],
                                       env=env, text=True, timeout=DEADLINE) == "app\n"
        (tmp_path / "client.conf").write_text(f"""Client {{
            com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true
            keyTab="{kdc.keytab('java')}" principal="java"; }};""")
        assert "sasl: java\n" in java_whoami(member.address, **{
            JAAS: tmp_path / "client.conf", "java.security.krb5.conf": kdc.config,
            "zookeeper.server.principal": "zookeeper/127.0.0.1"})


@pytest.mark.parametrize("java_name, name", [("SHA1", "sha1"), ("SHA3-256", "sha3_256")])
def test_the_digest_super_user(make_ensemble, java_name, name):
    member = make_ensemble(1, {
        "DigestAuthenticationProvider.superDigest": digest_of("super:right", name),
        "DigestAuthenticationProvider.digestAlg": java_name})[1]
    member.wire().ok(records.create("/closed", acl=[(31, "ip", "10.0.0.1")]))
    for credential, error in (b"super:wrong", Err.NO_AUTH), (b"super:right", Err.OK):
        client = member.wire()
        client.ok(records.auth("digest", credential))
        assert client.call(records.get_data("/closed")).err == error


@pytest.mark.parametrize("config, digest_is_enough", [
    ({"sessionRequireClientSASLAuth": True}, False),
    ({"enforce.auth.enabled": True, "enforce.auth.schemes": "sasl, digest"}, True)])
def test_enforced_authentication(make_ensemble, jaas, config, digest_is_enough):
    member = make_ensemble(1, {JAAS: jaas, **config})[1]
    stranger, with_digest, bob = member.wire(), member.wire(), member.wire()
    assert stranger.call(records.exists("/")).err == Err.AUTH_REQUIRED
    assert stranger.wait_closed() == []
    with_digest.ok(records.auth("digest", b"a:b"))
    assert (with_digest.call(records.exists("/")).err == 0) == digest_is_enough
    assert log_in(bob, "bob", "bobs-secret") == 0
    bob.ok(records.create("/a"))


def test_the_audit_log_has_each_change_and_no_secret(make_ensemble, ca, jaas, tmp_path):
    audit = tmp_path / "audit.log"
    member = secure_server(make_ensemble, ca, {
        "audit.enable": True, "audit.file": audit, JAAS: jaas, "logLevel": "debug",
        "DigestAuthenticationProvider.superDigest": digest_of("super:supers-secret")})
    assert log_in(member.wire(), "bob", "guessed-secret") == Err.AUTH_FAILED
    client = member.wire()
    client.ok(records.auth("digest", b"eve\nforged:eves-secret"))
    hashed = digest_of("ann:anns-secret")
    for request in [
            records.create("/a-", b"data-secret", flags=records.SEQUENTIAL), records.exists("/"),
            records.multi(records.create("/b", op=Op.CREATE2), records.set_data("/b", b""),
                          records.create("/c"), records.delete("/c")),
            records.multi(records.create("/d"), records.create("/d")),
            records.set_acl("/b", [(31, "digest", hashed)]), records.delete("/none")]:
        client.call(request)
    caller = f"session={client.session_id % 2**64:#x}\tuser=127.0.0.1,eve\\x0aforged\tip=127.0.0.1"
    assert [line.split("\toperation=")[1].replace("\t", " ")
            for line in audit.read_text().splitlines() if caller in line] == [
        "create znode=/a-0000000000 znode_type=persistent_sequential result=success",
        "create znode=/b znode_type=persistent result=success",
        "setData znode=/b result=success",
        "create znode=/c znode_type=persistent result=success",
        "delete znode=/c result=success",
        "multiOperation result=failure",
        "setAcl znode=/b acl=digest:ann:cdrwa result=success",
        "delete znode=/none result=failure"]

    told = "".join(map(member.four_letter_word, ["conf", "envi", "mntr", "cons", "dump"]))
    member.stop()
    assert "operation=serverStop" in audit.read_text()
    for secret in ["-secret", STORE_PASSWORD, hashed[4:], digest_of("super:supers-secret")[6:]]:
        assert secret not in told + member.log() + audit.read_text()
