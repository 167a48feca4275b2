"""The order of one client's replies, and of the turns that clients get."""

import re
import urllib.request

import pytest

from harness import DEADLINE, free_port, records, wait_until
from harness.damage import stalled_disk
from harness.records import EPHEMERAL, Op, Request

COSTLY_READ = Request(Op.GET_EPHEMERALS, records.buffer("/none"))


def test_pings_keep_their_place_among_writes(standalone):
    client = standalone.wire(timeout_ms=120000)
    for _ in range(300):
        client.all_ok([records.set_data("/", b""), records.ping()])


@pytest.mark.parametrize("reads", [[], [COSTLY_READ]], ids=["alone", "and a costly read"])
def test_a_ping_overtakes_a_write_that_is_stuck(make_ensemble, reads):
    ensemble = make_ensemble(2, {"electionTimeoutMs": 5000})
    follower = ensemble.followers()[0]
    client = ensemble.leader().wire(timeout_ms=15000)
    follower.pause()
    client.send(records.set_data("/", b""), *reads, records.ping())
    assert records.Reader(client.read_frame()).int32() == -2


def test_costly_reads_leave_turns_for_others(standalone):
    greedy, other = standalone.wire(), standalone.wire()
    greedy.all_ok(records.create(f"/{number}", flags=EPHEMERAL) for number in range(30000))
    count = 1000
    greedy.send(*[COSTLY_READ] * count)
    written = other.call(records.set_data("/", b"")).zxid
    assert [greedy.receive() for _ in range(count)][-1].zxid == written


def test_no_write_is_queued_behind_a_costly_read(standalone, tmp_path):
    """The read would have to be answered in that write's turn, along with any number of others."""
    client, write = standalone.wire(), records.set_data("/", b"")
    with stalled_disk(standalone, tmp_path / "strace.log"):
        client.send(write, COSTLY_READ, write)
        assert wait_until(lambda: int(standalone.srvr()["Outstanding"])) == 2
    assert [client.receive().err for _ in range(3)] == [0, 0, 0]


def test_reads_that_wait_are_in_the_histogram(make_ensemble):
    port = free_port()
    member = make_ensemble(1, {"admin.enableServer": True, "admin.serverPort": port})[1]
    client = member.wire()

    def reads():
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=DEADLINE) as page:
            text = page.read().decode()
        return int(re.search(r'request_duration_seconds_count{\w+="read"} (\d+)', text)[1])

    before = reads()
    client.all_ok([records.set_data("/", b""), records.exists("/"), records.sync()] * 5)
    assert reads() - before == 10
