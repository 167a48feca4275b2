"""Each limit, and clients that misbehave. The server must stay small, and serve the others."""

import contextlib
import os
import random
import re
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import DEADLINE, WireClient, binary, records, wait_until
from harness.damage import stalled_disk
from harness.records import Err

MIB = 1 << 20
LARGEST_REQUEST = MIB - 1
MEMORY_CAP = 256 * MIB
BACKUP = 7003
PATIENT = {"electionTimeoutMs": 60_000}  # Some limits on time follow from it.


@pytest.fixture(params=[0, 2], ids=["one loop", "socket threads"])
def make_server(request, make_ensemble):
    """A server that dies if it allocates more than MEMORY_CAP."""
    def make(config=(), limits=()):
        member = make_ensemble(1, {"clientThreads": request.param, **dict(config)}, start=False)[1]
        # A sanitizer reserves terabytes, and is there to find other faults.
        is_sanitized = re.search(rb"__[at]san_init", Path(binary("quorumd")).read_bytes())
        member.launcher = ["prlimit", *limits, *([] if is_sanitized else [f"--data={MEMORY_CAP}"])]
        return member.start().wait_serving()
    return make


def is_refused(member, source="127.0.0.1"):
    connection = socket.create_connection(member.endpoint, DEADLINE, (source, 0))
    try:
        member.ensemble.wire_clients.append(WireClient(connection))
    except ConnectionError:
        return True
    return False


def multi_read(*parts):
    return records.multi(*parts, op=records.Op.MULTI_READ)


def serves(client):
    return client.ok(records.create("/served-", flags=records.SEQUENTIAL))


@contextlib.contextmanager
def flooding(client, request, reads_replies):
    """Sends `request` without end; gives a list whose length is the number of MiB sent."""
    frame = records.buffer(records.int32(1) + records.int32(request.op) + request.body)
    burst = frame * (MIB // len(frame) + 1)
    sent = []

    def repeat(step):
        with contextlib.suppress(OSError):
            while step():
                pass

    steps = [lambda: sent.append(client.socket.sendall(burst)) is None]
    steps += [lambda: client.socket.recv(MIB)] * reads_replies
    threads = [threading.Thread(target=repeat, args=(step,)) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield sent
    finally:
        client.socket.shutdown(socket.SHUT_RDWR)
        for thread in threads:
            thread.join()


def test_unfinished_large_requests(make_server):
    """Together they are larger than the memory cap."""
    member = make_server({"maxClientCnxns": 0, "handshakeTimeoutMs": 2000})
    idlers = [member.wire() for _ in range(400)]
    for idler in idlers:
        idler.socket.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            idler.socket.sendall(records.int32(LARGEST_REQUEST) + bytes(LARGEST_REQUEST - 1))
        time.sleep(0.0005)  # One at a time, each is read as fast as a socket thread can.
    client = member.wire()
    serves(client)
    for idler in idlers[100:]:
        idler.disconnect()
    client.ok(records.create("/large", bytes(LARGEST_REQUEST - 100)))


def test_the_size_of_a_request(make_server):
    member = make_server()
    for length in LARGEST_REQUEST + 1, 2**31 - 1, -1:
        client = member.wire()
        client.socket.sendall(records.int32(length))
        assert client.wait_closed() == []
    client = member.wire()
    client.send(records.multi(*[records.create(f"/{n}", bytes(1000)) for n in range(1100)]))
    assert client.wait_closed() == []
    assert member.wire().call(records.exists("/0")).err == Err.NO_NODE
    assert "jute.maxbuffer" in member.log()


def test_a_raised_limit_holds_between_members_too(make_ensemble):
    # Under a sanitizer, copying so much outlasts the usual election timeout.
    ensemble = make_ensemble(3, {"jute.maxbuffer": 20 * MIB, "electionTimeoutMs": 10_000})
    writer, reader = (member.wire() for member in ensemble.followers())
    data = os.urandom(19 * MIB)
    writer.ok(records.create("/large", data))
    assert reader.all_ok([records.sync(), records.get_data("/large")])[1][0] == data


def test_connections_from_one_address_and_from_all(make_server):
    member = make_server({"maxClientCnxns": 3, "maxCnxns": 5})
    for source, count in ("127.0.0.2", 3), ("127.0.0.3", 2):
        for _ in range(count):
            wait_until(lambda: not is_refused(member, source))
        assert is_refused(member, source)
    assert "127.0.0.2: maxClientCnxns has been reached" in member.log()
    assert is_refused(member, "127.0.0.4")
    member.ensemble.wire_clients[0].disconnect()
    wait_until(lambda: not is_refused(member, "127.0.0.2"))


def test_clients_cannot_take_the_descriptors_that_the_log_needs(make_server):
    member = make_server({"snapCount": 10, "logSegmentBytes": 65536}, ["--nofile=50:100"])
    client = member.wire()
    assert 40 <= sum(not is_refused(member) for _ in range(120)) < 50
    assert "the limit on open files" in member.log()
    for number in range(50):
        client.ok(records.create(f"/{number}", bytes(30000)))


def test_accepting_resumes_after_a_lack_of_descriptors(make_server):
    member = make_server()
    client = member.wire()
    usual = resource.prlimit(member.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(member.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    with WireClient(member.endpoint, handshake=False) as late:
        wait_until(lambda: "cannot accept a connection: Too many open files" in member.log())
        client.ok(records.exists("/"))
        resource.prlimit(member.pid, resource.RLIMIT_NOFILE, usual)
        late.connect()
        serves(late)


def test_unfinished_handshakes_are_dropped(make_server):
    member = make_server({"handshakeTimeoutMs": 1000})
    client = member.wire()
    stuck = []
    for start in [b"", b"ru", b"\0", records.int32(44) + bytes(10)] * 100:
        stuck.append(member.wire(handshake=False))
        stuck[-1].socket.sendall(start)
    serves(client)
    assert all(each.wait_closed() == [] for each in stuck)
    serves(client)


def test_claims_of_large_frames_cost_no_memory(make_server):
    member = make_server()
    for _ in range(400):
        member.wire().socket.sendall(records.int32(LARGEST_REQUEST) + b"x")
    serves(member.wire())


def test_a_client_that_reads_late_loses_nothing(make_server):
    member = make_server()
    slow, data = member.wire(), os.urandom(MIB // 2)
    slow.ok(records.create("/large", data))
    count = MEMORY_CAP // len(data) + 100
    slow.send(*[records.get_data("/large")] * count)
    serves(member.wire())
    assert all(slow.receive().value[0] == data for _ in range(count))


@pytest.mark.parametrize("then", [[], [records.set_data("/", b"")]], ids=["reads", "and a write"])
def test_a_crowd_that_reads_a_large_node_at_once_is_served_in_turn(make_server, then):
    member = make_server({"limit.unsentBytes": 8 * MIB, **PATIENT})
    data, count = os.urandom(MIB - 100), 8  # More than the kernel holds for one.
    member.wire().ok(records.create("/large", data))
    crowd = [member.wire() for _ in range(30)]
    for client in crowd:
        client.send(*[records.get_data("/large")] * count, *then)
    assert member.wire().ok(records.get_data("/"))
    with ThreadPoolExecutor(len(crowd)) as pool:
        assert all(pool.map(
            lambda client: all(client.receive().value[0] == data for _ in range(count)), crowd))


def test_stuck_readers_make_way_for_one_that_reads(make_server):
    member = make_server({"limit.unsentBytes": 64 * MIB})
    client, data = member.wire(), os.urandom(MIB - 100)
    client.ok(records.create("/large", data))
    member.wire().send(multi_read(*[records.get_data("/large")] * 60))
    wait_until(lambda: "unsent bytes hold up other clients" in member.log())
    assert client.ok(records.get_data("/large"))[0] == data


def test_watchers_that_read_are_not_closed_for_a_burst_of_events(make_server):
    member = make_server({"limit.unsentBytes": 2 * MIB, "maxClientCnxns": 0, **PATIENT})
    writer, *watchers = (member.wire() for _ in range(200))
    path = "/" + "n" * 1000
    writer.ok(records.create(path))
    for watcher in watchers:
        watcher.ok(records.add_watch(path))
    writer.ok(records.multi(*[records.set_data(path, b"")] * 30))
    assert all(watcher.next_event() for watcher in watchers for _ in range(30))


def test_reads_that_cost_more_than_expected_cannot_hold_up_a_write(make_server):
    member = make_server()
    greedy = member.wire()
    greedy.all_ok([records.create("/p"), records.create("/p/" + "n" * (MIB - 100))])
    reads = [multi_read(*[records.get_children("/p")] * 65)] * 10
    greedy.send(records.create("/a"), *reads, records.create("/b"))
    wait_until(lambda: "replies to the reads before a write" in member.log())
    serves(member.wire())


def test_clients_keep_no_buffer_of_a_large_reply(make_server):
    member = make_server({"maxClientCnxns": 0, **PATIENT})
    data = bytes(125_000)
    member.wire().ok(records.create("/large", data))
    for _ in range(MEMORY_CAP // len(data) + 100):
        assert member.wire().ok(records.get_data("/large"))[0] == data


def test_many_large_reads_between_writes_do_not_reach_the_limit(make_server):
    client, data = make_server({"limit.unsentBytesPerClient": 16 * MIB}).wire(), bytes(100_000)
    client.ok(records.create("/a"))
    reads = [records.get_data("/a")] * 1000
    client.send(records.set_data("/a", data), *reads, records.set_data("/a", b""), *reads)
    assert [len(client.receive().value[0]) if number % 1001 else client.receive().err
            for number in range(2002)] == [0, *[len(data)] * 1000, 0, *[0] * 1000]


@pytest.mark.parametrize("limit", ["limit.unsentBytesPerClient", "limit.unsentBytes"])
def test_a_watcher_that_never_reads_is_dropped(make_server, limit):
    member = make_server({limit: MIB})
    writer, watcher = member.wire(), member.wire()
    path = "/" + "n" * 100000
    writer.ok(records.create(path))
    watcher.ok(records.add_watch(path))
    writer.all_ok([records.set_data(path, b"")] * 300, window=20)
    assert "over the limit on unsent bytes" in member.log()
    assert len(watcher.wait_closed()) < 300


def test_the_memory_of_watches(make_server):
    member = make_server({"limit.watchBytes": MIB})
    modest, greedy = member.wire(), member.wire()
    modest.call(records.exists("/wanted", True))
    with pytest.raises(ConnectionError):
        greedy.all_ok(records.add_watch(f"/{number:01000}") for number in range(2000))
    assert "over the limit on" in member.log() and member.mntr()["zk_watch_count"] == "1"
    member.wire().ok(records.create("/wanted"))
    assert modest.next_event().path == "/wanted"


def test_the_watches_of_closed_clients_count_until_they_are_gone(make_server):
    member = make_server({"limit.watchBytes": 10_000_000})
    clients = [member.wire() for _ in range(16)]
    for number, client in enumerate(clients):
        client.send(records.set_watches(0, exist=[f"/{number}-{n}" for n in range(60_000)]))
        assert int(member.mntr()["zk_watch_count"]) <= 100_000
    wait_until(lambda: int(member.mntr()["zk_watch_count"]) == 60_000)


def test_the_number_of_identities(make_server):
    client = make_server({"limit.identitiesPerClient": 4}).wire()
    assert [client.call(records.auth("digest", b"%d:x" % number)).err for number in range(4)] == [
        0, 0, 0, Err.AUTH_FAILED]


def test_the_size_of_an_identity(make_server):
    client = make_server().wire()
    assert [client.call(records.auth("digest", b"u" * size + b":x")).err
            for size in (4000, 4100)] == [0, Err.AUTH_FAILED]


@pytest.mark.parametrize("limit, request_", [
    ("limit.queuedRequestsPerClient", records.set_data("/", b"")),
    ("limit.queuedWriteBytes", records.set_data("/", bytes(10_000))),
    ("limit.queuedBytesPerClient", records.exists("/" + "n" * 10_000))])
def test_requests_past_a_full_queue_are_left_unread(make_server, tmp_path, limit, request_):
    """Behind a write that is stuck. Each default is reached within the memory cap."""
    member = make_server()
    client = member.wire()
    expected = {"limit.queuedRequestsPerClient": 4096, "limit.queuedWriteBytes": 16 * MIB / 10_000,
                "limit.queuedBytesPerClient": 4 * MIB / 10_000}[limit]
    count = round(expected * 2)

    def outstanding():
        return int(member.srvr()["Outstanding"])

    with ThreadPoolExecutor() as pool:
        with stalled_disk(member, tmp_path / "strace.log"):
            sending = pool.submit(client.send, records.create("/first"), *[request_] * count)
            wait_until(lambda: outstanding() >= 0.98 * expected)
            assert max(outstanding() for _ in range(20)) <= 1.02 * expected
        assert {client.receive().err for _ in range(count + 1)} <= {Err.OK, Err.NO_NODE}
        sending.result()


def test_a_long_acl_is_not_read_through_for_each_part_of_a_multi(make_server):
    """That would take minutes, as in the next tests."""
    client = make_server().wire()
    others = [(31, "ip", f"10.0.{n >> 8}.{n & 255}") for n in range(40_000)]
    client.ok(records.create("/a", acl=[*others, (31, "ip", "127.0.0.0/8")]))
    assert len(client.ok(records.multi(*[records.check("/a")] * 50_000))) == 50_000


def test_a_long_quota_is_not_read_through_for_each_part_of_a_multi(make_server):
    client = make_server().wire()
    client.all_ok([records.create("/q"), records.create("/zookeeper/quota/q"),
                   records.create("/zookeeper/quota/q/zookeeper_limits", b"c" * 1_000_000)])
    client.ok(records.multi(*[records.create(f"/q/{n}") for n in range(18_000)]))
    client.ok(records.exists("/q/17999"))


def test_auth_cannot_swell_a_small_multi(make_server):
    member = make_server()
    client = member.wire()
    for number in range(4):
        client.ok(records.auth("digest", b"%d" % number * 4000 + b":x"))
    results = client.call(records.multi(*[records.create(f"/{n}", acl=[(31 + 32 * n, "auth", "")])
                                          for n in range(20_000)])).value
    assert (-1, Err.INVALID_ACL) in results
    assert client.call(records.exists("/0")).err == Err.NO_NODE


def test_a_closed_clients_many_watches_go_and_no_other_does(make_server):
    member = make_server()
    greedy, other = member.wire(), member.wire()
    for batch in range(5):
        greedy.ok(records.set_watches(0, exist=[f"/{batch}-{n}" for n in range(50_000)]))
    other.call(records.exists("/4-49999", True))
    greedy.disconnect()
    other.all_ok(records.create(f"/4-{n}") for n in range(49_000, 50_000))
    assert other.next_event().path == "/4-49999"
    wait_until(lambda: member.mntr()["zk_watch_count"] == "0")


def test_the_number_of_backups_under_way(make_server):
    member = make_server()
    member.wire().ok(records.create("/large", random.Random(1).randbytes(700_000)))

    def ask_for_piece(client, offset):
        client.send_frame(records.int32(1) + records.int32(BACKUP) + records.int64(offset))
        return records.Reader(client.read_frame()).unpack(">iqi")[2]

    clients = [member.wire() for _ in range(5)]
    assert [ask_for_piece(client, 0) for client in clients] == [0, 0, 0, 0, Err.THROTTLED]
    assert ask_for_piece(clients[0], MIB // 2) == 0
    assert ask_for_piece(clients[4], 0) == 0


@pytest.mark.parametrize("reads_replies", [True, False], ids=["reading", "never reading"])
def test_floods_shut_out_nobody(make_server, reads_replies):
    member = make_server()
    client = member.wire()
    client.ok(records.create("/target", bytes(100)))
    with (flooding(member.wire(), records.get_data("/target"), reads_replies) as reads,
          flooding(member.wire(), records.set_data("/target", b"x"), reads_replies) as writes):
        wait_until(lambda: min(len(reads), len(writes)) >= (16 if reads_replies else 1))
        for _ in range(30):
            serves(member.wire())
    serves(client)


def test_the_last_reply_outlives_unread_input(make_server):
    client = make_server().wire()
    client.send(records.auth("unheard-of", b""))
    client.socket.sendall(bytes(8 * MIB))
    assert client.receive().err == Err.AUTH_FAILED


@pytest.mark.unsanitized
def test_a_very_deep_path(make_server):
    member = make_server({"snapCount": 1000}, ["--stack=262144"])
    client = member.wire()
    client.ok(records.add_watch("/", recursive=True))
    assert client.call(records.create("/a" * 500000)).err == Err.NO_NODE
    client.all_ok((records.create("/a" * depth) for depth in range(1, 4001)), window=50)
    assert member.stop() == 0
    count = records.Request(records.Op.GET_ALL_CHILDREN_NUMBER, records.buffer("/a"))
    assert member.start().wait_serving().wire().ok(count) == 3999


def test_random_bytes_harm_nobody(make_server):
    member = make_server()
    chance = random.Random(1)
    for _ in range(200):
        with WireClient(member.endpoint, handshake=chance.random() < 0.8) as client:
            body = records.int32(1) + records.int32(chance.choice(list(records.Op)))
            client.socket.sendall(records.buffer(body + chance.randbytes(chance.randrange(40)))
                                  + chance.randbytes(chance.randrange(20)))
    serves(member.wire())
