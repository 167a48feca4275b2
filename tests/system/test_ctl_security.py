"""Our client logs in with digest, SASL and TLS, to our server and to Apache's alike."""

import os

import pytest

from harness import QUORUMD, ZOOKEEPER, free_port
from harness.authorities import STORE_PASSWORD, CertificateAuthority, Kdc
from harness.ctl import Ctl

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
    member = make_module_ensemble(1, {
        **SASL, "java.security.auth.login.config": jaas, "serverCnxnFactory": NETTY,
        "secureClientPort": free_port(), "secureClientPortAddress": "127.0.0.1",
        "ssl.keyStore.location": ca.issue("server", names="DNS:localhost"),
        "ssl.trustStore.location": ca.certificate, "ssl.trustStore.type": "PEM"},
        server=kind)[1]
    yield member
    member.stop()


def logged_in(address, folder, line):
    (folder / "auth").write_text(f"# who I am\r\n{line}\r\n")
    return Ctl(address, "--auth-file", folder / "auth")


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


def test_kerberos(kind, make_ensemble, tmp_path):
    with Kdc(tmp_path) as kdc:
        (tmp_path / "jaas.conf").write_text(f"""Server {{
            com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true
            keyTab="{kdc.keytab('zookeeper/localhost')}"
            principal="zookeeper/localhost@{kdc.REALM}"; }};""")
        ensemble = make_ensemble(
            1, {**SASL, "java.security.auth.login.config": tmp_path / "jaas.conf"},
            server=kind, start=False)
        ensemble[1].env = {
            **kdc.env, "JAVA_TOOL_OPTIONS": f"-Djava.security.krb5.conf={kdc.config}"}
        ensemble.start()
        ctl = logged_in(f"localhost:{ensemble[1].client_port}", tmp_path, "gssapi:zookeeper")
        env = {**os.environ, **kdc.env}
        assert "credentials" in ctl.fails(DENIED, "ls", env=env)
        env["KRB5_CLIENT_KTNAME"] = kdc.keytab("app/host")
        assert f"sasl:app/host@{kdc.REALM}\n" in ctl("whoami", env=env)
