"""The order of one client's replies, and of the turns that clients get."""

import re
import urllib.request

from harness import DEADLINE, free_port, records
from harness.records import EPHEMERAL, Op, Request


def test_pings_keep_their_place_among_writes(standalone):
    client = standalone.wire(timeout_ms=120000)
    for _ in range(300):
        client.all_ok([records.set_data("/", b""), records.ping()])


def test_a_ping_overtakes_a_write_that_is_stuck(make_ensemble):
    ensemble = make_ensemble(2, {"electionTimeoutMs": 5000})
    follower = ensemble.followers()[0]
    client = ensemble.leader().wire(timeout_ms=15000)
    follower.pause()
    client.send(records.set_data("/", b""), records.ping())
    assert records.Reader(client.read_frame()).int32() == -2


def test_costly_reads_leave_turns_for_others(standalone):
    greedy, other = standalone.wire(), standalone.wire()
    greedy.all_ok(records.create(f"/{number}", flags=EPHEMERAL) for number in range(30000))
    count = 1000
    greedy.send(*[Request(Op.GET_EPHEMERALS, records.buffer("/none"))] * count)
    written = other.call(records.set_data("/", b"")).zxid
    assert [greedy.receive() for _ in range(count)][-1].zxid == written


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
