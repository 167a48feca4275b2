"""Sessions: the handshake, moving, surviving and expiring."""

import time

import pytest

from harness import WireClient, records, wait_until
from harness.records import EPHEMERAL, Err, Event, EventType
from harness.trees import agreed_tree


def owner_of(client, path):
    client.ok(records.sync())
    return client.ok(records.exists(path)).ephemeral_owner


def holder_of(member, path, **options):
    client = member.wire(**options)
    client.ok(records.create(path, flags=EPHEMERAL))
    return client


def test_the_handshake(make_ensemble):
    member = make_ensemble(1, {"minSessionTimeout": 4000, "maxSessionTimeout": 30000})[1]
    clients = [member.wire(timeout_ms=asked) for asked in (-1, 0, 5000, 10**9)]
    assert [client.timeout_ms for client in clients] == [4000, 4000, 5000, 30000]
    assert len({client.session_id for client in clients} - {0}) == 4
    assert {len(client.password) for client in clients} == {16}
    assert len({client.password for client in clients}) == 4
    assert member.wire(read_only=True).read_only is False
    assert member.wire(read_only=None, password=b"").read_only is None
    with pytest.raises(ConnectionError):
        member.wire(last_zxid=1 << 60)


def test_a_wrong_password_neither_resumes_nor_disturbs_a_session(ensemble):
    owner = holder_of(ensemble[1], "/mine")
    for member in ensemble:
        stranger = member.wire(session_id=owner.session_id, password=b"x" * 16)
        assert (stranger.session_id, stranger.timeout_ms, stranger.password) == (0, 0, bytes(16))
        assert stranger.wait_closed() == []
    owner.ok(records.set_data("/mine", b"still"))


def test_a_session_moves_and_its_old_connection_cannot_write(ensemble):
    old = holder_of(ensemble[1], "/mine")
    for member_id in (2, 3, 3, 1):
        ensemble[member_id].wire().ok(records.sync())
        new = ensemble[member_id].wire(**old.session)
        assert (new.session_id, new.password) == (old.session_id, old.password)
        with pytest.raises(ConnectionError):
            old.call(records.create("/stale"))
        assert owner_of(new, "/mine") == new.session_id
        assert new.call(records.exists("/stale")).err == Err.NO_NODE
        old = new


def test_a_session_survives_its_leader_and_a_full_restart(ensemble):
    leader = ensemble.leader()
    client = holder_of(leader, "/mine")
    leader.kill()
    client = ensemble.leader().wire(**client.session)
    assert owner_of(client, "/mine") == client.session_id
    ensemble.kill()
    ensemble.start()
    client = ensemble.leader().wire(**client.session)
    assert owner_of(client, "/mine") == client.session_id
    client.close_session()
    assert "/mine" not in agreed_tree(ensemble)
    assert leader.wire(**client.session).session_id == 0


def test_expiry_removes_ephemerals_everywhere_and_never_early(ensemble):
    watchers = [member.wire() for member in ensemble]
    client = holder_of(ensemble.followers()[0], "/mine", timeout_ms=3000)
    for watcher in watchers:
        watcher.all_ok([records.sync(), records.exists("/mine", watch=True)])
    last_heard = time.monotonic()
    client.ok(records.ping())
    for watcher in watchers:
        assert watcher.next_event() == Event(EventType.DELETED, "/mine")
        assert time.monotonic() - last_heard >= 3
    assert client.wait_closed() == []
    assert [member.wire(**client.session).session_id for member in ensemble] == [0, 0, 0]


def test_a_session_from_before_a_restart_still_expires(ensemble):
    holder_of(ensemble[1], "/mine", timeout_ms=2000)
    ensemble.kill()
    client = ensemble.start()[2].wire()
    wait_until(lambda: client.call(records.exists("/mine")).err == Err.NO_NODE, "expiry")


def test_reads_and_pings_at_a_follower_keep_a_session_alive(ensemble):
    follower = ensemble.followers()[0]
    reader = holder_of(follower, "/reader", timeout_ms=3000)
    pinger = holder_of(follower, "/pinger", timeout_ms=3000)
    holder_of(follower, "/silent", timeout_ms=5000)

    def silent_one_expired():
        pinger.ok(records.ping())
        return reader.call(records.exists("/silent")).err == Err.NO_NODE
    wait_until(silent_one_expired)
    assert owner_of(reader, "/reader") == reader.session_id
    assert owner_of(pinger, "/pinger") == pinger.session_id


def test_closing_a_session_with_12000_long_named_ephemerals_survives_a_crash(standalone):
    client = standalone.wire()
    client.ok(records.create("/many"))
    client.all_ok(records.create(f"/many/{n:0205}", flags=EPHEMERAL) for n in range(12000))
    client.close_session()
    standalone.kill()
    stat = standalone.start().wait_serving().wire().ok(records.exists("/many"))
    assert (stat.num_children, stat.cversion) == (0, 24000)


def test_each_of_100000_watches_fires_or_is_set_again_after_a_reconnect(ensemble):
    paths = [f"/w/{n}" for n in range(100000)]
    present, missing = paths[:80000], paths[80000:]
    data, child = present[:60000], present[60000:]
    writer = ensemble.leader().wire()
    writer.ok(records.create("/w"))

    def write_all(requests):
        requests = list(requests)
        batches = (records.multi(*requests[n:n + 1000]) for n in range(0, len(requests), 1000))
        assert all(results[0][0] != -1 for results in writer.all_ok(batches, window=4))

    def change(part):
        write_all(records.set_data(path, b"new") for path in data[part])
        write_all(records.create(f"{path}/child") for path in child[part])
        write_all(map(records.create, missing[part]))
        return ([Event(EventType.DATA_CHANGED, path) for path in data[part]]
                + [Event(EventType.CHILDREN_CHANGED, path) for path in child[part]]
                + [Event(EventType.CREATED, path) for path in missing[part]])

    write_all(map(records.create, present))
    first, second = ensemble.followers()
    before = first.wire()
    before.ok(records.sync())
    first.kill()
    missed = change(slice(0, None, 2))
    second.wire().ok(records.sync())
    after = second.wire(**before.session)
    after.all_ok(records.set_watches(before.last_zxid, data[n::20], missing[n::20], child[n::20])
                 for n in range(20))
    assert set(after.events) ^ set(missed) == set() and len(after.take_events()) == len(missed)
    later = change(slice(1, None, 2))
    after.ok(records.sync())
    assert set(after.events) ^ set(later) == set() and len(after.events) == len(later)


def test_kazoo_keeps_its_session_when_its_connection_is_cut(standalone, make_proxy):
    proxy = make_proxy(standalone.endpoint)
    client = standalone.ensemble.client(proxy.address)
    client.create("/mine", ephemeral=True)
    session_id = client.client_id[0]
    proxy.cut()
    wait_until(lambda: proxy.accepted > 1 and client.connected, "a new connection")
    assert client.exists("/mine").ephemeralOwner == client.client_id[0] == session_id


def test_requests_pipelined_behind_the_handshake_are_answered(standalone):
    with WireClient(standalone.endpoint, handshake=False) as client:
        hello = bytes(12) + records.int32(30000) + bytes(8) + records.buffer(bytes(16))
        ping = records.int32(-2) + records.int32(records.Op.PING)
        client.socket.sendall(records.buffer(hello) + records.buffer(ping))
        assert len(client.read_frame()) == 36
        assert client.read_frame()[:4] == records.int32(-2)
