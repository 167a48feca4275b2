"""Our client logs in with digest, SASL and TLS, to our server and to Apache's alike."""

import os
import subprocess

import pytest
from kazoo.security import make_acl

from harness import DEADLINE, QUORUMD, ZOOKEEPER, free_port
from harness.authorities import STORE_PASSWORD, CertificateAuthority, Kdc
from harness.ctl import Ctl
from harness.ensemble import JAVA, ZOOKEEPER_CLASSPATH

USAGE, DENIED, UNAVAILABLE = 2, 7, 8
SASL = {"authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider"}
NETTY = "org.apache.zookeeper.server.NettyServerCnxnFactory"

pytestmark = pytest.mark.parametrize("kind", [QUORUMD, ZOOKEEPER], scope="module")


@pytest.fixture(scope="module")
def ca(tmp_path_factory):
    return CertificateAuthority(tmp_path_factory.mktemp("ca"))


@pytest.fixture(scope="module")
def server(kind, ca, make_module_ensemble):
    jaas = ca.directory / "jaas.conf"
    jaas.write_text('Server { org.apache.zookeeper.server.auth.DigestLoginModule required\n'
                    '  user_bob="p:a ss"; };')
    return make_module_ensemble(1, {
        **SASL, "java.security.auth.login.config": jaas, "serverCnxnFactory": NETTY,
        "secureClientPort": free_port(), "secureClientPortAddress": "127.0.0.1",
        "ssl.keyStore.location": ca.issue("server", names="DNS:localhost"),
        "ssl.trustStore.location": ca.certificate, "ssl.trustStore.type": "PEM"},
        server=kind)[1]


def logged_in(address, folder, line):
    (folder / "auth").write_text(f"# who I am\r\n{line}\r\n")
    return Ctl(address, "--auth-file", folder / "auth")


def zk_cli_who_am_i(address, jaas, env=None):
    """Shows that the server's side of SASL also suits the Java client."""
    return subprocess.check_output(
        [*JAVA, f"-Djava.security.auth.login.config={jaas}", "-cp", ZOOKEEPER_CLASSPATH,
         "org.apache.zookeeper.ZooKeeperMain", "-server", address, "whoami"],
        env=env, text=True, timeout=DEADLINE)


def test_digest(server, tmp_path):
    ctl = logged_in(server.address, tmp_path, "digest:alice:secret")
    ctl("create", "/digest", "hers", "auth::cdrwa")
    assert ctl("get", "/digest") == "hers"
    Ctl(server.address).fails(DENIED, "get", "/digest")
    logged_in(server.address, tmp_path, "unheard-of:x").fails(DENIED, "ls")
    message = logged_in(server.address, tmp_path, "digest:secret").fails(USAGE, "ls")
    assert "line 2" in message and "secret" not in message


def test_sasl_digest_md5_twice_in_one_process(kind, server, tmp_path):
    ctl = logged_in(server.address, tmp_path, "sasl:bob:p:a ss")
    ctl("create", "/sasl", "his", "sasl:bob:r")
    assert ctl(stdin=b"get /sasl\nconnect\nget /sasl\n") == "his\nhis\n"
    # Debian's ZooKeeper 3.8.0 admits an unknown user who gives the previous user's password.
    unknown = "sasl:eve:p:a ss" if kind == QUORUMD else "sasl:eve:wrong"
    for wrong in ["sasl:bob:wrong", unknown]:
        logged_in(server.address, tmp_path, wrong).fails(DENIED, "ls")


def test_other_clients_digest_md5(server, tmp_path):
    (tmp_path / "jaas").write_text(
        'Client { org.apache.zookeeper.server.auth.DigestLoginModule required\n'
        '  username="bob" password="p:a ss"; };')
    assert "sasl: bob\n" in zk_cli_who_am_i(server.address, tmp_path / "jaas")
    kazoo = server.client(
        sasl_options={"mechanism": "DIGEST-MD5", "username": "bob", "password": "p:a ss"})
    kazoo.create("/kazoo", b"his", [make_acl("sasl", "bob", read=True)])
    assert kazoo.get("/kazoo")[0] == b"his"


def test_tls(server, ca, tmp_path):
    port = server.settings()["secureClientPort"]
    ctl = Ctl(f"localhost:{port}", "--tls-ca", ca.certificate)
    pem = ca.issue("client", "/C=PL/O=Żuk, Inc./CN=a=b/emailAddress=c@d")
    subject = r"1.2.840.113549.1.9.1=#1603634064,CN=a\=b,O=Żuk\, Inc.,C=PL"
    (tmp_path / "password").write_text(STORE_PASSWORD + "\n")
    for key in [[pem], [pem.with_suffix(".crt"), "--tls-key", pem.with_suffix(".key")],
                [pem.with_suffix(".p12"), "--tls-password-file", tmp_path / "password"]]:
        assert {"scheme": "x509", "id": subject} in ctl.json("--tls-cert", *key, "whoami")
    large = os.urandom(900_000)
    ctl("--tls-cert", pem, "create", "/tls", "-", stdin=large)
    assert ctl.run("--tls-cert", pem, "get", "/tls").stdout == large

    assert "wrong password" in ctl.fails(USAGE, "--tls-cert", pem.with_suffix(".p12"), "ls")
    briefly = ("--connect-timeout", 2, "ls")
    ctl.fails(UNAVAILABLE, *briefly)
    by_address = Ctl(f"127.0.0.1:{port}", "--tls-ca", ca.certificate, "--tls-cert", pem)
    assert "mismatch" in by_address.fails(UNAVAILABLE, *briefly)
    stranger = CertificateAuthority(tmp_path).certificate
    assert "certificate verify failed" in ctl.fails(UNAVAILABLE, "--tls-ca", stranger, *briefly)


@pytest.fixture(scope="module")
def kdc(tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as kdc:
        kdc.server_keytab = kdc.keytab("zookeeper/localhost")
        kdc.client_keytab = kdc.keytab("app/host")
        yield kdc


@pytest.mark.parametrize("config, user", [
    ({}, f"app/host@{Kdc.REALM}"),
    ({"kerberos.removeHostFromPrincipal": True, "kerberos.removeRealmFromPrincipal": True}, "app")],
    ids=["whole", "short"])
def test_kerberos(kind, config, user, kdc, make_ensemble, tmp_path):
    jaas = tmp_path / "jaas.conf"
    jaas.write_text(f"""
        Server {{ com.sun.security.auth.module.Krb5LoginModule required
          useKeyTab=true storeKey=true keyTab="{kdc.server_keytab}"
          principal="zookeeper/localhost@{kdc.REALM}"; }};
        Client {{ com.sun.security.auth.module.Krb5LoginModule required
          useKeyTab=true keyTab="{kdc.client_keytab}" principal="app/host"; }};""")
    ensemble = make_ensemble(1, {**SASL, **config, "java.security.auth.login.config": jaas},
                             server=kind, start=False)
    variables = {**kdc.env, "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={kdc.config}"}
    ensemble[1].env = variables
    address = f"localhost:{ensemble.start()[1].client_port}"
    ctl = logged_in(address, tmp_path, "gssapi:zookeeper")
    env = {**os.environ, **variables}
    assert "credentials" in ctl.fails(DENIED, "ls", env=env)
    env["KRB5_CLIENT_KTNAME"] = kdc.client_keytab
    assert f"sasl:{user}\n" in ctl("whoami", env=env)
    if kind == QUORUMD:
        assert f"sasl: {user}\n" in zk_cli_who_am_i(address, jaas, env)
