"""The command line, who is let in, and running without root."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from harness import DEADLINE, binary, free_port, wait_until
from harness.authorities import STORE_PASSWORD, CertificateAuthority
from harness.mount import is_mounted

as_root = pytest.mark.needs_root


def quorumfs(*arguments, **env):
    return subprocess.run([binary("quorumfs"), *map(str, arguments)], capture_output=True,
                          text=True, timeout=DEADLINE, env={**os.environ, **env})


def test_it_returns_once_mounted_and_ends_when_unmounted(server, zk, subtree, tmp_path):
    point = tmp_path / "mnt"
    point.mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(DEADLINE)
        result = quorumfs(server.address + subtree, point, "-n", "-o",
                          "rw,noauto,nofail,_netdev,x-systemd.automount,noatime,nosuid",
                          NOTIFY_SOCKET=str(tmp_path / "notify"))
        try:
            assert (result.returncode, result.stderr) == (0, "")
            assert systemd.recv(99) == b"READY=1"
            (point / "f").write_text("x")
            os.setxattr(point / "f", "user.zk.ephemeral", b"1")
        finally:
            subprocess.run(["fusermount3", "-uz", point], check=True)
    wait_until(lambda: not zk.exists("/f"))


def test_it_fails_with_the_reason(server, tmp_path):
    (tmp_path / "auth").write_text("no scheme\n")
    for arguments, reason in [
            ([server.address], "expected SERVERS and MOUNTPOINT"),
            ([server.address, tmp_path / "missing"], "No such file"),
            ([f"{server.address}/missing", tmp_path], "/missing: it does not exist"),
            ([f"127.0.0.1:{free_port()}", tmp_path, "-o", "timeout=1"], "refused"),
            ([server.address, tmp_path, "-o", "timeout=soon"], "timeout must be"),
            ([server.address, tmp_path, "-o", "colour=red"], "colour=red"),
            ([server.address, tmp_path, "-o", f"tls_ca={tmp_path}/none"], "none"),
            ([server.address, tmp_path, "-o", f"auth_file={tmp_path}/auth"], "line 1")]:
        result = quorumfs(*arguments)
        assert result.returncode != 0 and reason in result.stderr
        assert not is_mounted(tmp_path)


def test_sasl_gives_the_mount_an_identity(make_ensemble, mount_servers, tmp_path):
    (tmp_path / "jaas").write_text(
        'Server { org.apache.zookeeper.server.auth.DigestLoginModule required user_app="pw"; };')
    server = make_ensemble(1, {
        "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
        "java.security.auth.login.config": tmp_path / "jaas"})[1]
    (tmp_path / "auth").write_text("sasl:app:pw\n")
    mount = mount_servers(server.address, f"auth_file={tmp_path}/auth")
    assert mount.sh("umask 077; echo x > f; stat -c %a f") == "600\n"
    assert mount.get("f", "acl") == "sasl:app:cdrwa"
    (tmp_path / "auth").write_text("sasl:app:wrong\n")
    assert "cannot connect" in quorumfs(
        server.address, tmp_path, "-o", f"auth_file={tmp_path}/auth").stderr


def test_a_certificate_gives_the_mount_an_identity(make_ensemble, mount_servers, tmp_path):
    ca, port = CertificateAuthority(tmp_path), free_port()
    make_ensemble(1, {
        "serverCnxnFactory": "org.apache.zookeeper.server.NettyServerCnxnFactory",
        "secureClientPort": port, "secureClientPortAddress": "127.0.0.1",
        "ssl.keyStore.location": ca.issue("server", names="DNS:localhost"),
        "ssl.trustStore.location": ca.certificate, "ssl.trustStore.type": "PEM"})
    (tmp_path / "password").write_text(f"\ufeff{STORE_PASSWORD}\r\n")
    mount = mount_servers(f"localhost:{port}", f"tls_ca={ca.certificate}",
                          f"tls_cert={ca.issue('app', '/CN=app').with_suffix('.p12')}",
                          f"tls_password_file={tmp_path}/password")
    assert mount.sh("umask 077; echo x > f; stat -c %a f") == "600\n"
    assert mount.get("f", "acl") == "x509:CN=app:cdrwa"


@as_root
@pytest.mark.parametrize("options, admitted", [
    ((), []), (("allow_other",), [1, 2, 3]), (("allow_other", "uid=1001"), [1]),
    (("allow_other", "gid=2000"), [2]), (("allow_other", "uid=1001", "gid=2000"), [1, 2])])
def test_who_is_let_in(make_mount, options, admitted):
    mount = make_mount(*options)
    mount.sh("echo x > f; stat f")
    for command in ("cat f", "stat f", "ls", "touch g"):
        assert admitted == [
            user for user, groups in ((1, "1001"), (2, "2000"), (3, "1003")) if not mount.run(
                f"setpriv --reuid 100{user} --regid 100{user} --groups {groups} {command}").stderr]


@as_root
@pytest.mark.parametrize("selection", [
    "(test_writes and not racing) or test_events or grant or exiting or dies_with",
    pytest.param("", marks=pytest.mark.slow)], ids=["some", "all"])
def test_as_an_ordinary_user(server_kind, selection):
    result = subprocess.run(
        [Path(__file__).with_name("as_user"), sys.executable, "-m", "pytest", "-q",
         "-p", "no:cacheprovider", "tests/system/mount", "--server", server_kind,
         "-m", "not slow and not needs_root", "-k", selection], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
