"""What the differential test cannot reach: 3.9's behaviour, framing, ACL identities and quotas."""

import pytest
from kazoo.exceptions import InvalidACLError, NoAuthError
from kazoo.security import CREATOR_ALL_ACL, make_acl, make_digest_acl, make_digest_acl_credential

from harness import records, wait_until
from harness.records import Err, Event, EventType, Op, Request, buffer, int32

MAX_PAYLOAD = 0xFFFFF
CHILD, DATA, ANY, PERSISTENT, RECURSIVE = range(1, 6)
NO_READ = [(30, "world", "anyone")]


@pytest.fixture(scope="module")
def ensemble(make_module_ensemble):
    return make_module_ensemble(3, {
        "extendedTypesEnabled": True, "enforceQuota": True, "znode.container.checkIntervalMs": 100,
        "DigestAuthenticationProvider.superDigest": make_digest_acl_credential("super", "word")})


@pytest.fixture
def member(ensemble):
    """A follower, so that requests and identities must travel to the leader."""
    yield ensemble.followers()[0]
    ensemble.close_clients()


@pytest.fixture
def client(member):
    return member.wire()


def watches_request(op, path, kind):
    return Request(op, buffer(path) + int32(kind))


def test_digest_acls_admit_only_the_right_password(member):
    ann, wrong, root = (member.client(auth_data=[("digest", credential)])
                        for credential in ("ann:secret", "ann:guess", "super:word"))
    ann.create("/digest", b"private", acl=CREATOR_ALL_ACL)
    assert ann.get_acls("/digest")[0] == [make_digest_acl("ann", "secret", all=True)]
    for stranger in (wrong, member.client()):
        for attempt in (stranger.get, stranger.get_children, stranger.get_acls,
                        lambda path: stranger.set(path, b""),
                        lambda path: stranger.create(f"{path}/child"),
                        lambda path: stranger.set_acls(path, [make_acl("world", "anyone")])):
            with pytest.raises(NoAuthError):
                attempt("/digest")
    assert ann.get("/digest")[0] == root.get("/digest")[0] == b"private"
    with pytest.raises(InvalidACLError):
        member.client().create("/nobody", acl=CREATOR_ALL_ACL)


def test_ip_acls_follow_the_clients_address(client):
    for name, allowed in (("127.0.0.1", True), ("127.0.0.0/8", True), ("127.0.0.2", False),
                          ("::1", False), ("::/0", False)):
        path = client.ok(records.create("/ip", flags=records.SEQUENTIAL, acl=[(31, "ip", name)]))
        for request in (records.get_data(path), records.set_data(path, b"")):
            assert client.call(request).err == (Err.OK if allowed else Err.NO_AUTH), name


def test_identities_do_not_follow_a_session_to_a_new_connection(member, client):
    client.ok(records.auth("digest", "ann:secret"))
    client.ok(records.create("/identity", acl=[(31, "auth", "")]))
    assert member.wire(**client.session).call(records.get_data("/identity")).err == Err.NO_AUTH


def test_an_unknown_scheme_ends_the_connection_but_not_the_session(member, client):
    assert client.call(records.auth("nonesuch", "x")).err == Err.AUTH_FAILED
    assert client.wait_closed() == []
    assert member.wire(**client.session).session_id == client.session_id


def test_a_pipelined_write_meets_the_acl_set_just_before_it(client):
    client.send(records.create("/locked"), records.set_acl("/locked", [(1, "world", "anyone")]),
                records.set_data("/locked", b"late"))
    assert [client.receive().err for _ in range(3)] == [Err.OK, Err.OK, Err.NO_AUTH]


def test_exists_needs_read_and_then_sets_no_watch(client):
    client.ok(records.create("/hidden", acl=NO_READ))
    assert client.call(records.exists("/hidden", watch=True)).err == Err.NO_AUTH
    assert client.call(watches_request(Op.CHECK_WATCHES, "/hidden", ANY)).err == Err.NO_WATCHER


def test_create2_in_a_multi_returns_a_stat(client):
    [(kind, (path, stat))] = client.ok(records.multi(records.create("/two", b"ab", op=Op.CREATE2)))
    assert (kind, path, stat) == (Op.CREATE2, "/two", client.ok(records.exists("/two")))


@pytest.mark.parametrize("part", [records.create("/no", acl=None), records.create("/no", flags=9),
                                  records.get_data("/")], ids=["null-acl", "flags", "read"])
def test_a_malformed_part_fails_the_whole_multi(client, part):
    assert client.call(records.multi(records.create("/never"), part)).err == Err.MARSHALLING
    assert client.call(records.exists("/never")).err == Err.NO_NODE


@pytest.mark.parametrize("path", ["/\U0001f600", b"/\xff", b"/\xc0\xaf"])
def test_names_beyond_utf16_units_are_refused(client, path):
    assert client.call(records.create(path)).err == Err.BAD_ARGUMENTS


def test_kinds_of_watch_on_one_path_are_independent(member, client):
    def has(kind, asker=client):
        return asker.call(watches_request(Op.CHECK_WATCHES, "/kinds", kind)).err == Err.OK

    client.all_ok([records.create("/kinds"), records.add_watch("/kinds"),
                   records.add_watch("/kinds", recursive=True), records.get_data("/kinds", True)])
    assert [has(kind) for kind in (CHILD, DATA, PERSISTENT, RECURSIVE)] == [False, True, True, True]
    assert not has(ANY, member.wire())
    client.ok(watches_request(Op.REMOVE_WATCHES, "/kinds", DATA))
    client.all_ok([records.set_data("/kinds", b""), records.create("/kinds/a")])
    assert client.take_events() == [Event(EventType.DATA_CHANGED, "/kinds"),
                                    Event(EventType.CREATED, "/kinds/a"),
                                    Event(EventType.CHILDREN_CHANGED, "/kinds")]
    client.ok(watches_request(Op.REMOVE_WATCHES, "/kinds", PERSISTENT))
    client.ok(records.delete("/kinds/a"))
    assert client.take_events() == [Event(EventType.DELETED, "/kinds/a")]


def test_set_watches2_restores_persistent_watches(client):
    lists = [[], [], [], ["/restored"], ["/restored-tree"]]
    client.ok(Request(Op.SET_WATCHES2, records.int64(0) + b"".join(map(records.vector, lists))))
    paths = ["/restored", "/restored-tree", "/restored-tree/a"]
    client.all_ok(map(records.create, paths))
    assert client.events == [Event(EventType.CREATED, path) for path in paths]


@pytest.mark.parametrize("unknown", [Request(999, b""), records.check("/")], ids=["999", "check"])
def test_an_unknown_opcode_is_answered_and_then_closed(client, unknown):
    assert client.call(unknown)[1:3] == (-1, Err.UNIMPLEMENTED)
    assert client.wait_closed() == []


def test_the_largest_request_is_replicated_and_one_byte_more_is_not(member, client):
    room = MAX_PAYLOAD - 8 - len(records.create("/large").body)
    client.ok(records.create("/large", bytes(room)))
    for reader in (peer.wire() for peer in member.ensemble):
        assert reader.all_ok([records.sync(), records.get_data("/large")])[1][0] == bytes(room)
    with pytest.raises(ConnectionError):
        client.call(records.create("/huger", bytes(room + 1)))


def test_containers_and_ttl_nodes_are_swept(client):
    client.all_ok([
        records.create("/unused", flags=4, op=Op.CREATE_CONTAINER),
        records.create("/used", flags=4, op=Op.CREATE_CONTAINER), records.create("/used/a"),
        records.create("/lasting", flags=5, ttl=10**7), records.exists("/used", watch=True),
        records.delete("/used/a"), records.create("/brief", flags=5, ttl=200)])
    assert client.next_event() == Event(EventType.DELETED, "/used")
    wait_until(lambda: client.call(records.exists("/brief")).err == Err.NO_NODE, "the TTL")
    client.all_ok([records.exists("/unused"), records.exists("/lasting")])


def test_a_hard_quota_counts_writes_in_flight(client):
    quota = "/zookeeper/quota/capped"
    client.all_ok([
        records.create("/capped"), records.create(quota),
        records.create(f"{quota}/zookeeper_limits",
                       b"count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=4"),
        records.create(f"{quota}/zookeeper_stats", b"count=0,bytes=0")])
    client.send(*(records.create(f"/capped/{n}", b"ab") for n in range(6)))
    assert [client.receive().err for _ in range(6)] == [Err.OK] * 3 + [Err.QUOTA_EXCEEDED] * 3
    assert client.ok(records.get_data(f"{quota}/zookeeper_stats"))[0] == b"count=4,bytes=6"
