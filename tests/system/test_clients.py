"""Unchanged ZooKeeper clients and tools, as Debian ships them."""

import os
import pty
import queue
import re
import select
import subprocess
import threading
from pathlib import Path

import pytest
from kazoo.exceptions import BadVersionError, NodeExistsError, RolledBackError
from kazoo.security import make_digest_acl_credential

from harness import DEADLINE, records, wait_until
from harness.ensemble import JAVA

TOOLS = Path("/usr/share/zookeeper/bin")
CURATOR_JARS = ("curator-client", "curator-framework", "curator-recipes", "curator-x-discovery",
                "guava", "jackson-annotations", "jackson-core", "jackson-databind", "zookeeper",
                "slf4j-nop")


@pytest.fixture(scope="module")
def shared(make_module_ensemble):
    return make_module_ensemble(3, {
        "extendedTypesEnabled": True, "enforceQuota": True, "reconfigEnabled": True,
        "DigestAuthenticationProvider.superDigest": make_digest_acl_credential("super", "word")})


def output_of(command, typed=""):
    return subprocess.run(command, input=typed, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True, timeout=DEADLINE, check=False).stdout


def assert_in_order(patterns, text):
    position = 0
    for pattern in patterns:
        found = re.compile(pattern, re.M).search(text, position)
        assert found, f"no {pattern!r} after {text[:position][-200:]!r} in:\n{text[position:]}"
        position = found.end()


def test_every_zkcli_command(shared):
    member = shared.followers()[0]
    observer = shared.add_member("observer")
    shared.members.remove(observer)
    script = [
        ("create /cli hello", "^Created /cli$"),
        ("create /cli again", "^Node already exists: /cli$"),
        ("create -s /cli/seq- x", "^Created /cli/seq-0000000000$"),
        ("create -e /cli/eph x", "^Created /cli/eph$"),
        ("create -c /cli/box", "^Created /cli/box$"),
        ("create -t 600000 /cli/ttl x", "^Created /cli/ttl$"),
        ("ls /cli", r"^\[box, eph, seq-0000000000, ttl\]$"),
        ("ls -R /cli", "^/cli/ttl$"),
        ("ls -s /cli", "^numChildren = 4$"),
        ("get -s /cli", "^hello\ncZxid = 0x"),
        ("set -s -v 0 /cli bye", "^dataVersion = 1$"),
        ("set -v 0 /cli stale", "^version No is not valid : /cli$"),
        ("stat /cli/eph", "^ephemeralOwner = 0x[1-9a-f]"),
        ("getEphemerals /cli", r"^\[/cli/eph\]$"),
        ("getAllChildrenNumber /cli", "^4$"),
        ("sync /cli", "^Sync is OK$"),
        ("printwatches on", ""),
        ("get -w /cli", "^bye$"),
        ("removewatches /cli -d", ""),
        ("removewatches /cli -d", "No such watcher"),
        ("addWatch -m PERSISTENT_RECURSIVE /cli", ""),
        ("delete /cli/ttl", ""),
        ("delete /cli", "^Node not empty: /cli$"),
        ("setquota -N 4 /cli", ""),
        ("listquota /cli", "countHardLimit=4\n.*count=4,bytes=5$"),
        ("create /cli/over", "^Quota has exceeded : /cli/over$"),
        ("delquota /cli", ""),
        ("create /cli/over", "^Created /cli/over$"),
        ("addauth digest ann:secret", ""),
        ("whoami", "^digest: ann$"),
        ("setAcl /cli/over auth::cdrwa", ""),
        ("getAcl /cli/over", "^'digest,'ann:.*\n: cdrwa$"),
        ("close", ""),
        (f"connect {member.address}", ""),
        ("get /cli/over", "^Insufficient permission : /cli/over$"),
        ("stat /cli/eph", "^Node does not exist: /cli/eph$"),
        ("deleteall /cli/box", ""),
        ("addauth digest super:word", ""),
        ("deleteall /cli", ""),
        ("ls /cli", "^Node does not exist: /cli$"),
        ("config", f"^server.{member.id}={member.server_spec}$"),
        (f"reconfig -add server.4={observer.server_spec}", f"^server.4={observer.server_spec}$"),
        ("reconfig -remove 4", "^Committed new configuration:$"),
        ("version", "^ZooKeeper CLI version"),
        ("redo 0", "^Created /cli$"),
        ("history", "^.* - version$"),
        ("quit", ""),
    ]
    output = output_of([TOOLS / "zkCli.sh", "-server", member.address],
                       "".join(f"{command}\n" for command, _ in script))
    # Events are printed by another thread, at any point.
    replies = re.sub(r"\nWATCHER::\n\n|WatchedEvent .*\n", "", output)
    assert_in_order((expected for _, expected in script), replies)
    assert "type:NodeDeleted path:/cli/ttl" in output


def test_the_c_client(shared):
    def cli(command):
        return output_of(["/usr/lib/zookeeper/bin/cli_mt", "-h", shared.hosts, "-c", command])

    client = shared.leader().wire()
    assert "[/c]" in cli("create /c")
    cli("set /c hello")
    assert client.ok(records.get_data("/c"))[0] == b"hello"
    assert "/c/job0000000000" in cli("create +s /c/job")
    assert "\tjob0000000000" in cli("ls /c")
    assert_in_order(["^hello", "version=1"], cli("get /c"))
    cli("delete /c/job0000000000")
    assert client.ok(records.get_children("/c")) == []


def test_kazoo(shared):
    writer, reader = shared[1].client(), shared[2].client()
    writer.create("/kazoo/config", b"one", makepath=True)
    reader.sync("/")
    values = queue.Queue()
    reader.DataWatch("/kazoo/config", lambda data, _: values.put(data))
    assert values.get(timeout=DEADLINE) == b"one"
    writer.set("/kazoo/config", b"two", version=0)
    assert values.get(timeout=DEADLINE) == b"two"
    with pytest.raises(BadVersionError):
        writer.set("/kazoo/config", b"three", version=0)

    transaction = writer.transaction()
    transaction.create("/kazoo/new")
    transaction.create("/kazoo/config")
    assert list(map(type, transaction.commit())) == [RolledBackError, NodeExistsError]

    lock = reader.Lock("/kazoo/lock")
    assert writer.Lock("/kazoo/lock").acquire(timeout=DEADLINE)
    assert not lock.acquire(blocking=False)
    threading.Thread(target=writer.stop).start()
    assert lock.acquire(timeout=DEADLINE)
    assert reader.server_version() >= (3, 8)


def test_zkserver_status(make_ensemble):
    ensemble = make_ensemble(3)
    for member, mode in ((ensemble.leader(), "leader"), (ensemble.followers()[0], "follower")):
        assert f"Mode: {mode}" in output_of([TOOLS / "zkServer.sh", "status", member.config_path])


def test_zktop(shared):
    members = shared.leader(), shared.followers()[0]
    members[0].wire()
    terminal, program_side = pty.openpty()
    screen = bytearray()

    def shown():
        if select.select([terminal], [], [], 0)[0]:
            screen.extend(os.read(terminal, 65536))
        return all(f"{member.client_port} {mode}".encode() in screen
                   for member, mode in zip(members, "LF"))

    with subprocess.Popen(["zktop", "--servers", ",".join(m.address for m in members)],
                          stdin=program_side, stdout=program_side, stderr=program_side,
                          env={**os.environ, "TERM": "linux", "LINES": "50", "COLUMNS": "120"}
                          ) as zktop:
        try:
            wait_until(shown, "zktop to list both members")
        finally:
            zktop.kill()
            os.close(terminal)
            os.close(program_side)


def test_curator_recipes_through_failovers(ensemble):
    classpath = ":".join(f"/usr/share/java/{jar}.jar" for jar in CURATOR_JARS)
    source = Path(__file__).with_name("java") / "CuratorFailover.java"
    with subprocess.Popen([*JAVA, "-cp", classpath, source, ensemble.hosts], text=True, bufsize=1,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as curator:
        try:
            assert curator.stdout.readline() == "ready\n"
            for _ in range(3):
                leader = ensemble.leader()
                leader.kill()
                curator.stdin.write("\n")
                assert curator.stdout.readline() == "ready\n"
                leader.start().wait_serving()
            assert curator.communicate(timeout=DEADLINE)[0] == "done\n"
        finally:
            curator.kill()


def test_the_empty_jaas_file_of_kazoos_harness_lets_the_server_start(make_ensemble, tmp_path):
    (tmp_path / "jaas.conf").touch()
    member = make_ensemble(1, {
        "authProvider.1": "org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
        "java.security.auth.login.config": tmp_path / "jaas.conf"})[1]
    client = member.wire()
    client.ok(records.create("/sasl", acl=[(31, "sasl", "ann")]))
    assert client.call(records.Request(records.Op.SASL, records.buffer(b""))).err != 0
