"""Elections, quorums, crashes and catching up."""

import os
import re
from pathlib import Path

import pytest

from harness import records, wait_until
from harness.load import WriteLoad
from harness.trees import agreed_tree, assert_same_tree, read_tree


def assert_refuses_sessions(member):
    wait_until(lambda: member.mode() is None, f"{member} to stop serving")
    with pytest.raises(ConnectionError):
        member.wire()


def test_five_members_started_in_turn_elect_the_third(make_ensemble):
    ensemble = make_ensemble(5, start=False)
    for member_id in (1, 2):
        assert_refuses_sessions(ensemble[member_id].start())
    ensemble[3].start()
    assert ensemble.leader() is ensemble[3]
    for member_id in (4, 5):
        assert ensemble[member_id].start().wait_serving().mode() == "follower"
    assert ensemble.leader() is ensemble[3]


def test_the_most_complete_history_beats_the_highest_id(ensemble):
    ensemble[1].wire().ok(records.create("/early"))
    agreed_tree(ensemble)
    ensemble[3].kill()
    ensemble.leader().wire().ok(records.create("/late"))
    ensemble.close_clients()
    ensemble.kill()
    ensemble[3].start()
    ensemble[1].start()
    assert ensemble.leader() is ensemble[1]
    assert "/late" in agreed_tree(ensemble.running())


@pytest.mark.parametrize("keep_leader", [True, False], ids=["with-leader", "without-leader"])
def test_a_minority_serves_nothing(make_ensemble, keep_leader):
    ensemble = make_ensemble(5)
    members = [ensemble.leader(), *ensemble.followers()]
    minority = members[:2] if keep_leader else members[-2:]
    clients = [member.wire() for member in minority]
    clients[0].ok(records.create("/before"))
    for member in members:
        if member not in minority:
            member.kill()
    for client in clients:
        with pytest.raises(ConnectionError):
            client.call(records.create("/during"))
    for member in minority:
        assert_refuses_sessions(member)
    assert "/before" in agreed_tree(ensemble.start())


def test_killing_the_leader_under_load_loses_nothing(ensemble):
    with WriteLoad(ensemble) as load:
        for _ in range(3):
            load.wait_for_progress()
            leader = ensemble.leader()
            leader.kill()
            load.wait_for_progress()
            leader.start().wait_serving()
    load.assert_nothing_lost(ensemble)


@pytest.mark.parametrize("size", [1, 3, 5])
def test_killing_all_members_under_load_loses_nothing(make_ensemble, size):
    ensemble = make_ensemble(size, {"snapCount": 500})
    with WriteLoad(ensemble) as load:
        for _ in range(3):
            load.wait_for_progress(700)
            ensemble.kill()
            ensemble.start()
        load.wait_for_progress()
    load.assert_nothing_lost(ensemble)


def test_a_paused_leader_is_replaced_and_then_gives_no_stale_read(ensemble):
    old_leader, followers = ensemble.leader(), ensemble.followers()
    reader = old_leader.wire()
    reader.ok(records.create("/value", b"old"))
    old_leader.pause()
    ensemble.leader(among=followers).wire().ok(records.set_data("/value", b"new"))
    reader.send(records.sync(), records.get_data("/value"))
    old_leader.resume()
    try:
        reader.receive()
    except ConnectionError:
        reader = old_leader.wait_serving().wire(**reader.session)
        reader.send(records.sync(), records.get_data("/value"))
        reader.receive()
    assert reader.receive().value[0] == b"new"


@pytest.mark.parametrize("by_snapshot", [False, True], ids=["by-log", "by-snapshot"])
def test_a_member_that_was_away_catches_up(make_ensemble, by_snapshot):
    small_log = {"snapCount": 100, "snapSizeLimitInKb": 1024, "preAllocSize": 256}
    ensemble = make_ensemble(3, small_log if by_snapshot else {})
    absent = ensemble.followers()[0]
    client = ensemble.leader().wire()
    client.all_ok(records.create(f"/{n}", b"first") for n in range(200))
    agreed_tree(ensemble)
    absent.kill()
    client.all_ok(records.delete(f"/{n}") for n in range(100))
    client.ok(records.create("/ephemeral", flags=records.EPHEMERAL))
    client.ok(records.set_acl("/150", [(1, "world", "anyone")]))
    rewrites = 12000 if by_snapshot else 10
    client.all_ok((records.set_data("/199", bytes(10000)) for _ in range(rewrites)), window=50)
    absent.start()
    assert len(agreed_tree(ensemble)) == 105
    assert (f"sending a snapshot to member {absent.id}" in ensemble.leader().log()) == by_snapshot
    expected = read_tree(absent)
    absent.kill()
    assert_same_tree(read_tree(absent.start().wait_serving()), expected)


def test_a_session_reads_its_own_pipelined_writes_at_a_follower(ensemble):
    client = ensemble.followers()[0].wire()
    client.ok(records.create("/n"))
    requests = [request for n in range(500)
                for request in (records.set_data("/n", b"%d" % n), records.get_data("/n"))]
    assert [data for data, _ in client.all_ok(requests)[1::2]] == [b"%d" % n for n in range(500)]


def test_each_write_waits_for_a_sync(make_ensemble, tmp_path):
    """kill -9 leaves the page cache alone, so this watches the system calls instead."""
    member = make_ensemble(1, start=False)[1]
    trace = tmp_path / "trace"
    member.launcher = ["strace", "-Dfy", "-s", "300", "-o", trace]
    client = member.start().wait_serving().wire()
    for n in range(20):
        client.ok(records.create(f"/traced-{n}-"))
    flags = {info.name: int(re.search(r"flags:\s+(\d+)", info.read_text())[1], 8)
             for info in Path(f"/proc/{member.pid}/fdinfo").iterdir()}
    member.kill()
    wait_until(lambda: "killed by SIGKILL" in trace.read_text(), "the end of the trace")
    calls = trace.read_text()
    for n in range(20):
        logged = re.search(rf"^(\d+) +pwrite\w*\((\d+)<{member.data_dir}.*/traced-{n}-",
                           calls, re.M)
        thread, descriptor = logged.groups()
        answered = re.search(rf"(send|write)\w*\(\d+<socket.*/traced-{n}-", calls)
        # strace prints a call in two parts if another thread's comes between.
        between = calls[logged.start():answered.start()]
        finished = re.findall(rf"^{thread} +(?:<\.\.\. )?(\w+).* = \d+$", between, re.M)
        synchronous = flags[descriptor] & os.O_DSYNC
        assert {"fsync", "fdatasync", *(["pwrite64"] if synchronous else [])} & set(finished)
