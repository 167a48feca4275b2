"""Real files that are torn, damaged, wiped, stalled or out of room. See docs/disk-format.md."""

import re
import select
import subprocess
import time

import pytest

from harness import ZOOKEEPER, binary, records, wait_until
from harness.damage import flip, overwrite, stalled_disk
from harness.load import Workers, WriteLoad
from harness.trees import agreed_tree, assert_same_tree, read_tree

SECTOR = 512
MIB = 1 << 20
FREQUENT_SNAPSHOTS = {"snapCount": 100}


def fill(member, count=300):
    """One write at a time, so that each is a batch of its own."""
    client = member.wire()
    client.all_ok((records.create(f"/node-{n}-", b"value") for n in range(count)), window=1)
    return client


def files_of(member, prefix):
    return sorted(member.data_dir.glob(f"{prefix}*"))


def locate(member, text):
    """The log segment that holds `text`, and the offset."""
    [found] = [(path, offset) for path in files_of(member, "log-")
               if (offset := path.read_bytes().find(text)) >= 0]
    return found


def damage_log(member):
    return flip(*locate(member, b"/node-290-"))


def zero_log_sector(member):
    path, offset = locate(member, b"/node-290-")
    overwrite(path, offset // SECTOR * SECTOR, bytes(SECTOR))
    return path


def damage_snapshots(member):
    return [flip(path, path.stat().st_size // 2) for path in files_of(member, "snapshot-")][-1]


def remove_log(member):
    for path in files_of(member, "log-"):
        path.unlink()


def wipe(member):
    member.wipe()


def contents_of(member):
    return {path.name: hash(path.read_bytes()) for prefix in ("log-", "snapshot-")
            for path in files_of(member, prefix)}


def test_a_torn_tail_recovers_by_itself(standalone):
    client = fill(standalone, 20)
    expected = read_tree(standalone)
    client.ok(records.create("/torn", bytes(4 * SECTOR)))
    standalone.kill()
    # As if the power had failed while only the first two sectors of that write were on the disk.
    path, offset = locate(standalone, b"/torn")
    overwrite(path, (offset // SECTOR + 2) * SECTOR, bytes(64 * SECTOR))
    assert_same_tree(read_tree(standalone.start().wait_serving()), expected)
    standalone.wire().ok(records.create("/after"))
    standalone.kill()
    assert "/after" in read_tree(standalone.start().wait_serving())


def test_an_empty_last_segment_recovers_by_itself(standalone):
    fill(standalone, 20)
    expected = read_tree(standalone)
    standalone.kill()
    used, _ = locate(standalone, b"/node-19-")
    digits = used.name.removeprefix("log-")
    used.with_name(f"log-{int(digits, 16) + 1:0{len(digits)}x}").write_bytes(b"")
    assert_same_tree(read_tree(standalone.start().wait_serving()), expected)
    client = standalone.wire()
    client.all_ok([records.set_data("/node-0-", bytes(MIB - 100))] * 40, window=2)
    standalone.kill()
    assert read_tree(standalone.start().wait_serving())["/node-0-"][1].version == 40


@pytest.mark.parametrize("harm", [damage_log, zero_log_sector, damage_snapshots])
def test_a_lone_server_names_damage_and_leaves_it_alone(make_ensemble, harm):
    member = make_ensemble(1, FREQUENT_SNAPSHOTS)[1]
    fill(member)
    wait_until(lambda: files_of(member, "snapshot-"), "a snapshot")
    member.stop()
    path = harm(member)
    before = contents_of(member)
    assert member.spawn().wait_exit() > 0
    assert re.search(rf"{re.escape(str(path))}.*offset \d+", member.log())
    assert contents_of(member) == before


@pytest.mark.parametrize("harm", [damage_log, zero_log_sector, damage_snapshots, remove_log, wipe])
def test_a_member_is_repaired_from_the_others(make_ensemble, harm):
    ensemble = make_ensemble(3, FREQUENT_SNAPSHOTS)
    victim, other = ensemble.leader(), ensemble.followers()[0]
    fill(victim)
    expected = agreed_tree(ensemble)
    wait_until(lambda: files_of(victim, "snapshot-"), "a snapshot")
    victim.kill()
    harm(victim)
    assert_same_tree(read_tree(victim.start().wait_serving()), expected)
    # Once repaired it counts towards a majority again.
    victim.wire().ok(records.create("/repaired"))
    ensemble.kill()
    victim.start()
    other.start()
    assert "/repaired" in agreed_tree([victim, other])


@pytest.mark.parametrize("harm", [damage_log, wipe])
def test_a_harmed_member_does_not_help_a_stale_one_to_lose_writes(ensemble, harm):
    keeper, (victim, stale) = ensemble.leader(), ensemble.followers()
    agreed_tree(ensemble)
    stale.kill()
    fill(keeper)
    ensemble.kill()
    harm(victim)
    victim.start()
    stale.start()
    with pytest.raises(AssertionError, match="waited"):
        wait_until(lambda: victim.mode() or stale.mode(), timeout=3)
    assert "/node-299-" in agreed_tree(ensemble.start())


def test_a_stalled_disk_holds_up_writes_and_no_read(standalone, tmp_path):
    writer, reader = standalone.wire(), standalone.wire()
    with stalled_disk(standalone, tmp_path / "strace.log"):
        writer.send(records.exists("/"), records.create("/slow"))
        assert writer.receive().err == records.Err.OK
        for _ in range(100):
            assert reader.call(records.exists("/slow")).err == records.Err.NO_NODE
        assert select.select([writer.socket], [], [], 0)[0] == []
    assert writer.receive().err == records.Err.OK
    reader.ok(records.exists("/slow"))


def test_zookeepers_directory_is_never_served_as_an_empty_tree(make_ensemble):
    apache = make_ensemble(1, server=ZOOKEEPER)[1]
    apache.wire().ok(records.create("/precious"))
    apache.kill()
    member = make_ensemble(1, {"dataDir": apache.data_dir}, start=False)[1]
    for _ in range(2):
        assert member.spawn().wait_exit() > 0
    assert "import-zookeeper" in member.log()
    apache.start().wait_serving().wire().ok(records.exists("/precious"))


class SmallDisk:
    """A tmpfs of 64 MiB that only this member sees, and that goes with its process."""

    def __init__(self, member):
        self._member = member
        member.launcher = [
            "unshare", "--mount", "sh", "-c",
            f'mount -t tmpfs -o size=64m disk "$0" && echo {member.id} > "$0/myid" && exec "$@"',
            member.data_dir]

    def resize(self, size):
        subprocess.run(["nsenter", "--mount", "--target", str(self._member.pid), "mount", "-o",
                        f"remount,size={size}", self._member.data_dir], check=True)


@pytest.mark.parametrize("size", [1, 3])
def test_a_full_disk_loses_nothing_and_service_returns_with_room(make_ensemble, size):
    ensemble = make_ensemble(size, start=False)
    disks = [SmallDisk(member) for member in ensemble]
    ensemble.start()
    with WriteLoad(ensemble, clients=2, in_flight=1, value=bytes(range(256)) * 2000) as load:
        wait_until(lambda: sum("No space left" in m.log() for m in ensemble) > size // 2,
                   "the disks to fill")
        for disk in disks:
            disk.resize("1g")
        load.wait_for_progress(10)
    load.assert_nothing_lost(ensemble)


def test_the_others_carry_on_while_the_leaders_disk_is_full(make_ensemble):
    ensemble = make_ensemble(3, start=False)
    disk = SmallDisk(ensemble[2])
    ensemble[1].start()
    ensemble[2].start()
    assert ensemble.leader() is ensemble[2]
    ensemble.start()
    with WriteLoad(ensemble, clients=2, in_flight=1, value=bytes(range(256)) * 2000) as load:
        wait_until(lambda: "No space left" in ensemble[2].log(), "the disk to fill")
        load.wait_for_progress(20)
        disk.resize("1g")
        ensemble[2].wait_serving()
        ensemble[3].kill()
        load.wait_for_progress(10)
    load.assert_nothing_lost(ensemble.running())


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_ten_million_writes_leave_disk_use_bounded(standalone):
    def writes():
        return int(standalone.srvr()["Zxid"], 16) & 0xFFFFFFFF

    def measure():
        du = subprocess.run(["du", "-sm", standalone.data_dir], capture_output=True, text=True)
        sizes.append(int(du.stdout.split()[0]))
        time.sleep(0.1)

    sizes = []
    with Workers([measure]):
        while writes() < 10_000_000:
            subprocess.run([binary("quorumctl"), "--server", standalone.address, "bench", "set"],
                           check=True)
    print(f"at most {max(sizes)} MiB after {writes()} writes")
    # The writes themselves come to well over 1,000 MiB.
    assert max(sizes) < 400
