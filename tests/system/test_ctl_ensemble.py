"""quorumctl's verbs for a running ensemble."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import QUORUMD, ZOOKEEPER, wait_until
from harness.ctl import Ctl

FAILED, USAGE, BAD_VERSION, UNAVAILABLE, LOST, UNHEALTHY = 1, 2, 5, 8, 12, 13
SUPER = {"DigestAuthenticationProvider.superDigest": "super:D/InIHSb7yEEbrWz8b9l71RjZJU="}


def roles(output):
    return {row["id"]: row["role"] for row in json.loads(output)}


@pytest.mark.parametrize("kind", [QUORUMD, ZOOKEEPER])
def test_status_finds_every_member_from_one(kind, make_ensemble):
    ensemble = make_ensemble(3, server=kind)
    leader, (first, second) = ensemble.leader(), ensemble.followers()
    ctl = Ctl(first.address)
    ctl("create", "/a")
    rows = ctl.json("status")
    assert [(row["id"], row["address"], row["role"]) for row in rows] == [
        (member.id, member.address, member.mode()) for member in ensemble]
    assert all(row["lag"] >= 0 and row["zxid"] > 0 for row in rows)
    if kind == QUORUMD:
        wait_until(lambda: all(row["digestAgrees"] for row in ctl.json("status")))
    else:
        assert "Apache" in ctl.fails(FAILED, "transfer-leader")
    assert ctl("status").split()[:7] == "ID ADDRESS ROLE ZXID LAG NODES DIGEST".split()
    assert ctl.json("config")["hosts"] == ensemble.hosts

    second.kill()
    done = ctl.run("--json", "status")
    assert done.returncode == UNHEALTHY
    assert roles(done.stdout) == {leader.id: "leader", first.id: "follower", second.id: "down"}
    leader.kill()
    wait_until(lambda: not first.mode())
    assert b"no-quorum" in ctl.run("status").stdout
    ctl.fails(UNAVAILABLE, "status")


def test_transfer_leader(make_ensemble):
    ensemble = make_ensemble(3, server=QUORUMD)
    ctl, heir = Ctl(ensemble.hosts), ensemble.followers()[0]
    assert ctl.json("transfer-leader", heir.id) == {"leader": heir.id}
    assert ensemble.leader() is heir
    assert ctl.json("transfer-leader")["leader"] == ensemble.leader().id != heir.id
    ctl.fails(FAILED, "transfer-leader", 9)


def test_reconfig(make_ensemble, tmp_path):
    ensemble = make_ensemble(3, {"reconfigEnabled": True, **SUPER})
    leaver = ensemble.followers()[0]
    (tmp_path / "auth").write_text("digest:super:test\n")
    ctl = Ctl(ensemble.leader().address, "--auth-file", tmp_path / "auth")
    before = ctl.json("config")
    after = ctl.json("reconfig", "-v", before["version"], "-remove", leaver.id)
    assert after["members"] == [
        line for line in before["members"] if not line.startswith(f"server.{leaver.id}=")]
    ctl.fails(BAD_VERSION, "reconfig", "-v", before["version"], "--remove", 1)
    (tmp_path / "members").write_text("\ufeff" + " \r\n".join([*before["members"], "# all"]))
    assert ctl.json("reconfig", "--file", tmp_path / "members")["members"] == before["members"]


def test_backup_is_private_and_never_partial(make_ensemble, tmp_path):
    server = make_ensemble(1, server=QUORUMD)[1]
    ctl, file = Ctl(server.address), tmp_path / "backup"
    last = ctl.json("create", "/a", "data")["stat"]["czxid"]
    report = ctl.json("backup", file)
    assert report["zxid"] >= last and report["bytes"] == file.stat().st_size > 0
    assert file.stat().st_mode & 0o077 == 0
    saved = file.read_bytes()
    assert "--force" in ctl.fails(USAGE, "backup", file)
    server.kill()
    ctl.fails(UNAVAILABLE, "--connect-timeout", 0.1, "backup", "--force", file)
    assert list(tmp_path.iterdir()) == [file] and file.read_bytes() == saved


def test_bench_reports_and_cleans_up(standalone):
    ctl = Ctl(standalone.address)
    assert "get" in ctl("bench", "--list").split()
    assert ctl.json("bench", "get", "-d", 0.2, "-c", 2, "-n", 60)["operations"] > 0
    assert ctl("ls") == "zookeeper\n"


def test_a_lock_outlasts_a_leader_but_not_the_quorum(ensemble, tmp_path):
    ctl = Ctl(ensemble.hosts)
    command = ("lock", "/l", "--", "sh", "-c", "echo held; exec sleep 600")
    holder = ctl.spawn(tmp_path / "first", "--session-timeout", 60000, *command)
    wait_until(holder.log)
    before = ctl.json("leader", "/l")
    ensemble.leader().kill()
    ensemble.leader()
    assert ctl.json("leader", "/l") == before
    assert holder.stop() == 128 + 15

    # The follower that it is connected to goes on answering, as long as it believes in its leader.
    holder = Ctl(ensemble.followers()[0].address).spawn(
        tmp_path / "second", "--session-timeout", 4000, "--connect-timeout", 3, *command)
    wait_until(holder.log)
    ensemble.leader().pause()
    assert holder.wait() == LOST


def test_read_only_mode_over_ipv6(make_ensemble):
    ensemble = make_ensemble(3, {"readonlymode.enabled": True}, server=QUORUMD, host="::1")
    ctl = Ctl(ensemble[1].address, "--read-only")
    ctl("create", "/a", "kept")
    ensemble[2].kill()
    ensemble[3].kill()
    wait_until(lambda: ensemble[1].mode() == "read-only")
    assert ctl("get", "/a") == "kept"
    assert "read-only" in ctl.fails(UNAVAILABLE, "set", "/a", "x")


@pytest.mark.slow
def test_no_two_commands_hold_a_lock_whatever_fails(ensemble, tmp_path):
    # The kernel's lock is the witness: it is free only when the last holder's processes are gone.
    turn = ("flock", "-n", "-E", 99, "witness", "sh", "-c",
            'trap "" TERM; echo $QUORUMFS_FENCE >> fences; sleep 0.0$(($$ % 10)); '
            '[ $((QUORUMFS_FENCE % 20)) != 0 ] || sleep 3')
    ctl, faults_over = Ctl(ensemble.hosts, "--session-timeout", 2000), threading.Event()

    def contend():
        codes = set()
        while not faults_over.is_set():
            codes.add(ctl.run("lock", "/l", "--", *turn, cwd=tmp_path).returncode)
        return codes

    choices = random.Random(1)
    with ThreadPoolExecutor(4) as pool:
        contenders = [pool.submit(contend) for _ in range(4)]
        try:
            for _ in range(12):
                victims = choices.sample(ensemble.members, choices.choice([1, 1, 2]))
                harm, heal = choices.choice([("kill", "start"), ("pause", "resume")])
                for victim in victims:
                    getattr(victim, harm)()
                time.sleep(choices.uniform(0.2, 3))
                for victim in victims:
                    getattr(victim, heal)()
                time.sleep(1)
        finally:
            faults_over.set()
    assert set().union(*(contender.result() for contender in contenders)) <= {0, LOST}
    fences = [int(line) for line in (tmp_path / "fences").read_text().split()]
    assert len(fences) > 10 and fences == sorted(set(fences))
