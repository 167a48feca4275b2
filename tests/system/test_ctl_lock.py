"""quorumctl lock, elect and register: a command never outlives its claim."""

import contextlib
import itertools
import os
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import DEADLINE, wait_until
from harness.ctl import Ctl
from harness.ensemble import JAVA, ZOOKEEPER_CLASSPATH

NO_NODE, EXISTS, BUSY, LOST = 3, 4, 11, 12
SHORT_SESSION = ("--session-timeout", 4000)

# Ignores SIGTERM, as does the daemon that it starts. Writes the ids of both to the file $0.
STUBBORN = ("sh", "-c",
            'trap "" TERM; (setsid sleep 600 & echo $$ $! > "$0.new"); mv "$0.new" "$0"; sleep 600')
# Succeeds only if none of the processes in the file $0 is left.
NONE_LEFT = ("sh", "-c", 'for id in $(cat "$0"); do test ! -e /proc/$id || exit 99; done')

CURATOR = """
import org.apache.curator.framework.*;

public class Holder {
  public static void main(String[] words) throws Exception {
    var client = CuratorFrameworkFactory.newClient(
        words[0], new org.apache.curator.retry.RetryForever(100));
    client.start();
    var lock = new org.apache.curator.framework.recipes.locks.InterProcessMutex(client, words[1]);
    lock.acquire();
    System.out.println(lock.getParticipantNodes().size());
    System.in.read();
    client.close();
  }
}
"""


@pytest.fixture(scope="module")
def server(make_module_ensemble):
    return make_module_ensemble(1)[1]


@pytest.fixture(scope="module")
def zk(server):
    return server.client()


@pytest.fixture
def path(zk):
    return zk.create("/test", sequence=True) + "/apps/lock"


@pytest.fixture
def ctl(server):
    return Ctl(server.address, "--session-timeout", 60000)


@pytest.fixture
def spawn(tmp_path):
    numbers = itertools.count()
    with contextlib.ExitStack() as cleanup:
        def start(ctl, *words):
            process = ctl.spawn(tmp_path / f"log{next(numbers)}", *words)
            cleanup.callback(process.kill)
            return process
        yield start


def queue(zk, path):
    return zk.get_children(path) if zk.exists(path) else []


def test_holders_exclude_each_other_and_fences_grow(ctl, path, tmp_path):
    turn = 'mkdir held && echo $QUORUMFS_FENCE >> fences && sleep 0.01 && rmdir held'
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: ctl("lock", path, "--", "sh", "-c", turn, cwd=tmp_path), range(30)))
    fences = [int(line) for line in (tmp_path / "fences").read_text().split()]
    assert len(fences) == 30 and fences == sorted(set(fences))


def test_the_command_keeps_its_streams_and_status(ctl, zk, path):
    assert ctl("lock", path, "--", "cat", stdin=b"through") == "through"
    ctl.fails(42, "lock", path, "--", "sh", "-c", "exit 42")
    ctl.fails(128 + signal.SIGKILL, "lock", path, "--", "sh", "-c", "kill -9 $$")
    assert "No such file" in ctl.fails(127, "lock", path, "--", "/no/such/program")
    assert queue(zk, path) == []


def test_what_the_command_leaves_running_is_stopped(ctl, path):
    daemon = ctl("lock", path, "--", "sh", "-c", "setsid sleep 600 > /dev/null 2>&1 & echo $!")
    assert not Path("/proc", daemon.strip()).exists()


def test_the_end_of_the_command_hangs_up_on_nobody(ctl, path):
    """As under cron or systemd, the caller's process group is orphaned. One member is stopped."""
    script = """
        sleep 600 & other=$!
        trap 'kill -9 $other' EXIT
        kill -STOP $other
        until grep -q ') T ' /proc/$other/stat; do sleep 0.01; done
        "$@" && grep -q ') T ' /proc/$other/stat"""
    until_apart = 'while [ $(ps -o pgid= $$) = $(ps -o pgid= $PPID) ]; do sleep 0.01; done'
    subprocess.run(["sh", "-c", script, "sh", *ctl.words, "lock", path, "--",
                    "sh", "-c", until_apart], start_new_session=True, check=True)


def test_election_passes_on_in_order(ctl, zk, path, spawn):
    ctl.fails(NO_NODE, "leader", path)
    candidates = []
    for name in "abc":
        candidates.append(spawn(ctl, "elect", path, name, "--", "sh", "-c", "echo up; sleep 600"))
        wait_until(lambda: len(queue(zk, path)) == len(candidates))
    first, second, third = candidates
    wait_until(first.log)
    assert ctl("leader", path) == "a\n"
    ctl.fails(BUSY, "lock", "--wait", 0, path, "--", "true")
    assert second.stop() == 128 + signal.SIGTERM
    assert (second.log(), third.log()) == ("", "")
    assert first.stop() == 128 + signal.SIGTERM
    wait_until(third.log)
    assert ctl("leader", path) == "c\n"


@pytest.mark.parametrize("fault", ["killed", "suspended", "cut off", "guard killed"])
def test_the_command_is_gone_before_the_next_holder_starts(
        fault, server, ctl, path, spawn, make_proxy, tmp_path):
    proxy = make_proxy(server.endpoint)
    processes = tmp_path / "processes"
    holder = spawn(Ctl(proxy.address, *SHORT_SESSION), "lock", path, "--", *STUBBORN, processes)
    wait_until(processes.exists)
    if fault == "cut off":
        proxy.stall()
    elif fault == "guard killed":
        os.kill(int(subprocess.check_output(["pgrep", "-P", str(holder.pid)])), signal.SIGKILL)
    else:
        holder.signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    ctl("lock", path, "--", *NONE_LEFT, processes)
    proxy.heal()
    holder.signal(signal.SIGCONT)
    assert holder.wait() == {"killed": -9, "guard killed": 128 + 9}.get(fault, LOST)


def test_deleting_the_holders_node_stops_the_command(ctl, zk, path, spawn):
    holder = spawn(ctl, "lock", path, "--", "sh", "-c", "echo $QUORUMFS_NODE; sleep 600")
    zk.delete(wait_until(holder.log).strip())
    assert holder.wait() == LOST
    assert "its node was deleted" in holder.log()


def test_lost_connections_cost_neither_the_lock_nor_the_turn(server, zk, path, spawn, make_proxy):
    proxy = make_proxy(server.endpoint)
    ctl = Ctl(proxy.address, "--session-timeout", 60000)
    holder = spawn(ctl, "lock", path, "--", "sh", "-c", "echo held; exec sleep 600")
    wait_until(holder.log)
    waiter = spawn(ctl, "lock", path, "--", "echo", "next")
    before = wait_until(lambda: len(names := queue(zk, path)) == 2 and sorted(names))
    for _ in range(3):
        expected = proxy.accepted + 2
        proxy.cut()
        wait_until(lambda: proxy.accepted >= expected)
    assert sorted(queue(zk, path)) == before and waiter.log() == ""
    assert holder.stop() == 128 + signal.SIGTERM
    assert (waiter.wait(), waiter.log()) == (0, "next\n")


def test_the_lock_excludes_curators(server, ctl, zk, path, spawn, tmp_path):
    first = spawn(ctl, "lock", path, "--", "sh", "-c", "echo held; exec sleep 600")
    wait_until(first.log)
    (tmp_path / "Holder.java").write_text(CURATOR)
    jars = [f"/usr/share/java/{name}.jar"
            for name in ("curator-client", "curator-framework", "curator-recipes", "guava")]
    with subprocess.Popen([*JAVA, "-cp", ":".join([ZOOKEEPER_CLASSPATH, *jars]),
                           tmp_path / "Holder.java", server.address, path],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as curator:
        try:
            wait_until(lambda: len(queue(zk, path)) == 2 or curator.poll() is not None)
            assert not select.select([curator.stdout], [], [], 0)[0]
            first.stop()
            assert curator.stdout.readline() == b"1\n"
            ctl.fails(BUSY, "lock", "--wait", 0, path, "--", "true")
            curator.communicate(timeout=DEADLINE)
        finally:
            curator.kill()
    ctl("lock", path, "--", "true")


def test_the_lock_excludes_kazoos(ctl, zk, path, spawn):
    theirs = zk.Lock(path, extra_lock_patterns=["-lock-"])
    with theirs:
        ctl.fails(BUSY, "lock", "--wait", 0, path, "--", "true")
    wait_until(spawn(ctl, "lock", path, "--", "sh", "-c", "echo held; exec sleep 600").log)
    assert not theirs.acquire(blocking=False)


def test_register_outlasts_deletion_and_expiry(server, zk, path, spawn, make_proxy):
    proxy = make_proxy(server.endpoint)
    ctl = Ctl(proxy.address, *SHORT_SESSION)
    predecessor = server.client()
    predecessor.create(path, ephemeral=True, makepath=True)
    service = spawn(ctl, "register", path, "10.0.0.5:80", "--", "sh", "-c", "echo up; sleep 600")
    wait_until(lambda: "waiting" in service.log())
    predecessor.stop()
    wait_until(lambda: service.log().endswith("up\n"))
    assert zk.get(path)[0] == b"10.0.0.5:80"

    zk.delete(path)
    owner = wait_until(lambda: zk.exists(path)).ephemeralOwner
    proxy.refuse()
    wait_until(lambda: not zk.exists(path))
    proxy.heal()
    assert wait_until(lambda: zk.exists(path)).ephemeralOwner != owner
    assert service.stop() == 128 + signal.SIGTERM
    assert not zk.exists(path)

    zk.create(path)
    ctl.fails(EXISTS, "register", path, "x", "--", "true")
