"""quorumctl's offline verbs, on files that Debian's ZooKeeper and quorumd really wrote."""

import base64
import contextlib
import hashlib
import json
import os
import random
import shutil
import struct
import subprocess
import zlib
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import DEADLINE, QUORUMD, ZOOKEEPER, binary, wait_until
from harness import records as r
from harness.damage import flip, overwrite

FAILED, USAGE, NO_NODE, DAMAGED = 1, 2, 3, 13
HOUR_MS = 3_600_000
SUPER = "admin:secret"
CONFIG = {
    "extendedTypesEnabled": True,
    "maxSessionTimeout": HOUR_MS,
    "znode.container.checkIntervalMs": HOUR_MS,
    "DigestAuthenticationProvider.superDigest":
        "admin:" + base64.b64encode(hashlib.sha1(SUPER.encode()).digest()).decode(),
}
QUOTA = "/zookeeper/quota/load"

# A copy of ZooKeeper's directories after kill -9, and the tree that it recovered from them.
Crash = namedtuple("Crash", "data log tree session")


def run(*words):
    return subprocess.run([binary("quorumctl"), *map(str, words)], capture_output=True, text=True,
                          timeout=DEADLINE)


def ctl(*words):
    done = run("--json", *words)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refused(status, phrase, *words):
    done = run(*words)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    assert phrase in done.stderr


def contents(directory):
    return {path.relative_to(directory): path.read_bytes()
            for path in directory.rglob("*") if path.is_file()}


def dump(member):
    """Every node's data, Stat and ACL, but for the config node, which each server writes."""
    client = member.wire()
    client.ok(r.auth("digest", SUPER))
    tree, level = {}, ["/"]
    while level:
        tree.update(zip(level, zip(client.all_ok(map(r.get_data, level)),
                                   client.all_ok(map(r.get_acl, level)))))
        level = [f"{path.rstrip('/')}/{name}"
                 for path, names in zip(level, client.all_ok(map(r.get_children, level)))
                 for name in names]
    client.close_session()
    del tree["/zookeeper/config"]
    return tree


def plant(client):
    """One of each kind of node. The client's session owns /kinds/ephemeral."""
    client.ok(r.auth("digest", "user:password"))
    client.all_ok([
        r.create("/kinds"), r.create("/load"), r.create("/kinds/null", None),
        r.create("/kinds/größe-☃", bytes(range(256))), r.create("/kinds/large", b"x" * 300_000),
        r.create("/kinds/private", b"secret", acl=[(31, "auth", ""), (1, "ip", "10.0.0.0/8")]),
        r.create("/kinds/ephemeral", flags=r.EPHEMERAL),
        r.create("/kinds/container", flags=4, op=r.Op.CREATE_CONTAINER),
        r.create("/kinds/container/child"),
        r.create("/kinds/ttl", flags=5, ttl=HOUR_MS), r.create("/kinds/brief", flags=5, ttl=1),
        r.create("/kinds/queue"), r.create("/kinds/queue/n-", flags=r.SEQUENTIAL),
        r.delete("/kinds/queue/n-0000000000"),
        r.create(QUOTA), r.create(f"{QUOTA}/zookeeper_limits", b"count=1000000,bytes=-1"),
        r.create(f"{QUOTA}/zookeeper_stats", b"count=0,bytes=0")])


def random_write(rng, in_multi=False):
    path = "/load/" + "/".join(rng.choices("abcdefgh", k=rng.randint(1, 3)))
    data = rng.randbytes(rng.randrange(200))
    acl = [*r.OPEN_ACL, (1, "digest", f"user:{rng.randrange(10**6)}")]
    choices = [r.create(path, data, acl=acl), r.create(path, data, rng.randrange(4)),
               r.create(path, data, 4, op=r.Op.CREATE_CONTAINER), r.set_data(path, data),
               r.delete(path), r.delete(path), r.check(path)]
    if not in_multi:
        choices[-1:] = [r.set_acl(path, acl),
                        r.multi(*(random_write(rng, True) for _ in range(2)))]
    return rng.choice(choices)


def kill_under_load(member, seed, batches=60):
    done = []

    def write(rng):
        with contextlib.suppress(OSError):
            while True:
                with member.wire(timeout_ms=HOUR_MS) as client:
                    for _ in range(5):
                        client.send(*(random_write(rng) for _ in range(50)))
                        done.append([client.receive() for _ in range(50)])
                    client.close_session()

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, random.Random(seed * 10 + n)) for n in range(3)]
        try:
            wait_until(lambda: len(done) >= batches, "the load to get going")
        finally:
            member.kill()
        for writer in writers:
            writer.result()


@pytest.fixture(scope="module")
def crashes(make_module_ensemble, tmp_path_factory):
    root = tmp_path_factory.mktemp("crashes")
    config = {**CONFIG, "snapCount": 500, "preAllocSize": 64, "dataLogDir": root / "log"}
    apache = make_module_ensemble(1, config, server=ZOOKEEPER)[1]
    owner = apache.wire(timeout_ms=HOUR_MS)
    plant(owner)
    found = {}
    for seed, (packing, following) in enumerate([("", "gz"), ("gz", "snappy"), ("snappy", "")]):
        kill_under_load(apache, seed)
        data = shutil.copytree(apache.data_dir, root / f"{seed}/data")
        log = shutil.copytree(root / "log", root / f"{seed}/log")
        # ZooKeeper can trip over its own snapshots of changing ACLs, so it replays everything.
        keep_oldest_snapshot(apache.data_dir)
        apache.config["snapshot.compression.method"] = following
        apache.write_config()
        found[packing] = Crash(data, log, dump(apache.start().wait_serving()), owner.session)
    apache.kill()
    return found


@pytest.fixture
def crash(crashes, tmp_path):
    """One that a test may damage."""
    source = crashes[""]
    return source._replace(data=shutil.copytree(source.data, tmp_path / "data"),
                           log=shutil.copytree(source.log, tmp_path / "log"))


def importing(crash, target, *flags):
    return "import-zookeeper", crash.data, target, "--from-log-dir", crash.log, *flags


def numbered(directory, kind):
    paths = directory.glob(f"version-2/{kind}.*")
    return sorted(paths, key=lambda p: int(p.name.split(".")[1], 16))


def log_records(path):
    """(offset, payload) of each whole record."""
    data, offset, found = path.read_bytes(), 16, []
    while offset + 12 <= len(data):
        end = offset + 12 + struct.unpack_from(">i", data, offset + 8)[0]
        if data[end:end + 1] != b"B":
            break
        found.append((offset, data[offset + 12:end]))
        offset = end + 1
    return found


def keep_oldest_snapshot(directory):
    for path in numbered(directory, "snapshot")[1:]:
        path.unlink()


@pytest.mark.parametrize("packing", ["", "gz", "snappy"])
def test_import_gives_the_tree_that_zookeeper_recovers(crashes, make_ensemble, packing):
    crash = crashes[packing]
    before = contents(crash.data.parent)
    member = make_ensemble(1, CONFIG, server=QUORUMD, start=False)[1]
    report = ctl(*importing(crash, member.data_dir))
    assert report["digestChecked"]
    assert report["sourceSnapshot"].split("/")[-1].split(".")[2:] == [packing] * bool(packing)
    assert contents(crash.data.parent) == before
    assert len(crash.tree) > 100
    assert dump(member.start().wait_serving()) == crash.tree


def test_every_snapshot_leads_to_the_same_state(crash, tmp_path):
    """They were written while the tree changed, each at another moment."""
    snapshots = numbered(crash.data, "snapshot")
    assert len(snapshots) > 3
    digests = set()
    for path in reversed([None, *snapshots]):
        report = ctl(*importing(crash, tmp_path / "target"))
        assert report["digestChecked"]
        digests.add(report["digest"])
        shutil.rmtree(tmp_path / "target")
        if path:
            path.unlink()
    assert len(digests) == 1


def test_an_imported_ensemble_carries_on(crashes, make_ensemble):
    crash = crashes["snappy"]
    ensemble = make_ensemble(3, {**CONFIG, "znode.container.checkIntervalMs": 100},
                             server=QUORUMD, start=False)
    reports = [ctl(*importing(crash, member.data_dir)) for member in ensemble]
    assert reports[0] == reports[1] == reports[2]
    owner = ensemble.start()[1].wire(**{**crash.session, "last_zxid": reports[0]["sourceZxid"]})
    assert owner.session_id == crash.session["session_id"]
    assert owner.ok(r.create("/kinds/queue/n-", flags=r.SEQUENTIAL)).endswith("n-0000000001")
    assert owner.call(r.get_data("/kinds/private")).err == r.Err.NO_AUTH
    owner.ok(r.delete("/kinds/container/child"))
    owner.close_session()
    client = ensemble[2].wire()
    lasting = ["größe-☃", "large", "null", "private", "queue", "ttl"]
    wait_until(lambda: client.ok(r.get_children("/kinds")) == lasting, "the other nodes to go")


def test_members_of_different_imports_refuse_each_other(crashes, make_ensemble):
    ensemble = make_ensemble(3, CONFIG, server=QUORUMD, start=False)
    for member, packing in zip(ensemble, ["", "gz", "gz"]):
        ctl(*importing(crashes[packing], member.data_dir))
        member.start()
    wait_until(lambda: "another ensemble" in ensemble[1].log(), "the refusal")
    assert dump(ensemble[2].wait_serving()) == crashes["gz"].tree
    assert ensemble[1].mode() is None


def test_import_passes_over_a_damaged_snapshot_and_a_torn_record(crash, tmp_path):
    expected = ctl(*importing(crash, tmp_path / "first"))
    flip(crash.data / expected["sourceSnapshot"], 1000)
    log = [path for path in numbered(crash.log, "log") if log_records(path)][-1]
    offset, payload = log_records(log)[-1]
    whole = log.read_bytes()[:offset + 13 + len(payload)]
    log.write_bytes(whole + struct.pack(">qi", 1, 500) + b"begun" + bytes(1000))
    done = run("--json", *importing(crash, tmp_path / "second"))
    assert json.loads(done.stdout)["digest"] == expected["digest"]
    assert "using the snapshot before it" in done.stderr and "cut short" in done.stderr


@pytest.mark.parametrize("place", ["checksum", "length", "payload", "end"])
def test_import_refuses_a_damaged_log(crash, tmp_path, place):
    keep_oldest_snapshot(crash.data)
    log = numbered(crash.log, "log")[1]
    offset, payload = log_records(log)[5]
    flip(log, offset + {"checksum": 7, "length": 8, "payload": 20, "end": 12 + len(payload)}[place])
    refused(DAMAGED, log.name, *importing(crash, tmp_path / "target"))
    assert not (tmp_path / "target").exists()


def test_import_notices_a_missing_log(crash, tmp_path):
    keep_oldest_snapshot(crash.data)
    # The first, which made /load. Without a later one, the random writes might fit no tree at all.
    numbered(crash.log, "log")[0].unlink()
    refused(DAMAGED, "the logs lack", *importing(crash, tmp_path / "target"))
    assert not ctl(*importing(crash, tmp_path / "target", "--force"))["digestChecked"]


def test_import_checks_the_recorded_digest(crash, tmp_path):
    keep_oldest_snapshot(crash.data)
    log = numbered(crash.log, "log")[0]
    offset, payload = next(record for record in log_records(log) if b"secret" in record[1])
    payload = payload.replace(b"secret", b"sacred")
    overwrite(log, offset, struct.pack(">qi", zlib.adler32(payload), len(payload)) + payload)
    refused(DAMAGED, "digest", *importing(crash, tmp_path / "target"))


def test_import_refuses_the_wrong_directories(crash, tmp_path):
    target = tmp_path / "target"
    refused(FAILED, "No such file", "import-zookeeper", tmp_path / "missing", target)
    refused(FAILED, "no snapshot or log", "import-zookeeper", tmp_path, target)
    refused(FAILED, "--from-log-dir", "import-zookeeper", crash.data, target)
    ctl(*importing(crash, target))
    before = contents(target)
    refused(FAILED, "already", *importing(crash, target))
    assert contents(target) == before


@pytest.mark.parametrize("trailers", [[], [8], [20], [20, 8]])
def test_import_takes_each_releases_snapshot_alone(crash, tmp_path, trailers):
    """3.6 added a sealed digest after the nodes, and 3.9 a sealed zxid."""
    expected = ctl(*importing(crash, tmp_path / "first"))
    ctl("export-zookeeper", tmp_path / "first", tmp_path / "exported")
    [snapshot] = numbered(tmp_path / "exported", "snapshot")
    data = snapshot.read_bytes()
    for size in trailers:
        data += bytes(size)
        data += r.int64(zlib.adler32(data)) + r.buffer("/")
    snapshot.write_bytes(data)
    command = "import-zookeeper", tmp_path / "exported", tmp_path / "second", "--no-logs"
    assert ctl(*command)["digest"] == expected["digest"]
    snapshot.write_bytes(data[:-1])
    refused(DAMAGED, snapshot.name, *command)


def test_root_hands_new_files_to_the_directorys_owner(crash, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for directory in (ours, theirs):
        directory.mkdir()
        os.chown(directory, 1234, 1234)
    ctl(*importing(crash, ours))
    ctl("export-zookeeper", ours, theirs)
    for directory in (ours, theirs):
        assert {path.stat().st_uid for path in directory.rglob("*")} == {1234}


def test_zookeeper_takes_an_export_and_gives_it_back(make_ensemble):
    ours = make_ensemble(1, CONFIG, server=QUORUMD)[1]
    plant(ours.wire(timeout_ms=HOUR_MS))
    kill_under_load(ours, seed=7, batches=30)
    apache = make_ensemble(2, CONFIG, server=ZOOKEEPER, start=False)
    for member in apache:
        zxid = ctl("export-zookeeper", ours.data_dir, member.data_dir)["zxid"]
    refused(FAILED, "already", "export-zookeeper", ours.data_dir, apache[1].data_dir)
    assert dump(apache.start()[1]) == dump(ours.start().wait_serving())

    client = apache.leader().wire(last_zxid=zxid)
    assert client.ok(r.create("/kinds/queue/n-", flags=r.SEQUENTIAL)).endswith("n-0000000001")
    source = apache.leader()
    tree = dump(source)
    apache.kill()
    ours.kill()
    ours.wipe()
    assert ctl("import-zookeeper", source.data_dir, ours.data_dir)["digestChecked"]
    assert dump(ours.start().wait_serving()) == tree


def test_equal_zookeeper_servers_give_equal_imports(make_ensemble, tmp_path):
    apache = make_ensemble(2, CONFIG, server=ZOOKEEPER)
    client = apache[1].wire(timeout_ms=HOUR_MS)
    plant(client)
    apache.kill()
    first, second = (ctl("import-zookeeper", m.data_dir, tmp_path / str(m.id)) for m in apache)
    assert first["digest"] == second["digest"]
    assert first["sourceZxid"] == client.last_zxid < first["zxid"] == second["zxid"]


def test_a_backup_is_restored_and_no_session_survives(make_ensemble, tmp_path):
    ensemble = make_ensemble(3, CONFIG, server=QUORUMD)
    owner = ensemble[1].wire(timeout_ms=HOUR_MS)
    plant(owner)
    tree = dump(ensemble[1])
    backup = tmp_path / "backup"
    auth = tmp_path / "auth"
    auth.write_text(f"digest:{SUPER}\n")
    auth.chmod(0o600)
    zxid = ctl("--server", ensemble.hosts, "--auth-file", auth, "backup", backup)["zxid"]
    assert ctl("verify", backup)["zxid"] == zxid
    ensemble.leader().kill()
    late = ensemble.leader().wire()
    late.ok(r.create("/after-the-backup"))
    ensemble.kill()

    for member in ensemble:
        member.wipe()
        assert ctl("restore", backup, member.data_dir)["sourceZxid"] == zxid
    ensemble.start()
    assert [dump(member) for member in ensemble] == [tree] * 3
    assert [ensemble[1].wire(**client.session).session_id for client in (owner, late)] == [0, 0]

    seen = ensemble[1].wire().call(r.create("/after-the-restore")).zxid
    assert ctl("restore", backup, tmp_path / "again", "--after-zxid", hex(seen))["zxid"] > seen
    refused(USAGE, "takes a zxid", "restore", backup, tmp_path / "no", "--after-zxid", "soon")
    flip(backup, backup.stat().st_size // 2)
    refused(DAMAGED, "backup", "restore", backup, tmp_path / "no")
    assert not (tmp_path / "no").exists()


def test_one_survivor_founds_a_new_ensemble(make_ensemble, tmp_path):
    ensemble = make_ensemble(3, CONFIG, server=QUORUMD)
    survivor, other = ensemble.followers()
    other.kill()  # So that no write is acknowledged without the survivor's disk.
    client = survivor.wire(timeout_ms=HOUR_MS)
    plant(client)
    tree = dump(survivor)
    ensemble.kill()
    saved = shutil.copytree(survivor.data_dir, tmp_path / "saved")
    assert len(ctl("inspect", saved)["members"]) == 3

    fresh = make_ensemble(3, CONFIG, server=QUORUMD, start=False)
    for member in fresh:
        ctl("restore", saved, member.data_dir)
    assert dump(fresh.start()[1]) == tree
    fresh[2].wire(last_zxid=client.last_zxid).ok(r.create("/again"))


def test_inspect_and_verify_change_nothing(make_ensemble):
    member = make_ensemble(1, CONFIG, server=QUORUMD)[1]
    client = member.wire(timeout_ms=HOUR_MS)
    plant(client)
    stat = client.ok(r.set_data("/kinds", b"last"))
    refused(FAILED, "in use", "inspect", member.data_dir)
    member.kill()
    before = contents(member.data_dir)

    report = ctl("inspect", member.data_dir)
    assert (report["zxid"], report["ephemerals"], report["sessions"]) == (stat.mzxid, 1, 1)
    paths = run("inspect", member.data_dir, "--list").stdout.splitlines()
    assert len(paths) == report["nodes"] and "/kinds/größe-☃" in paths
    assert run("inspect", member.data_dir, "--get", "/kinds").stdout == "last"
    refused(NO_NODE, "does not exist", "inspect", member.data_dir, "--get", "/missing")
    assert ctl("verify", member.data_dir)["digest"] == report["digest"]
    assert contents(member.data_dir) == before

    name, data = next(item for item in before.items() if b"secret" in item[1])
    flip(member.data_dir / name, data.index(b"secret"))
    refused(DAMAGED, str(name), "verify", member.data_dir)
