"""Five members on hosts of their own, under partitions, crashes and pauses."""

import contextlib
import fcntl
import itertools
import os
import random
import time

import pytest

from harness import records, wait_until
from harness.history import Append, Count, Turn, check_log, check_turns
from harness.load import RoamingClient, Workers
from harness.mount import Mount
from harness.records import EPHEMERAL, SEQUENTIAL, Err
from harness.trees import agreed_tree

SESSION_MS = 3000
PAUSE = 0.01  # Between a client's steps, which leaves the members some CPU.


class Clients:
    """Steps for Workers, and the history that they record."""

    def __init__(self, ensemble):
        self.ensemble = ensemble
        self.appends, self.counts, self.wire_turns, self.mount_turns = [], [], [], []
        self.queued, self.maybe_queued = [], []
        self._tokens = map(b"%d".__mod__, itertools.count())
        self._roamers = []
        ensemble[1].wire().all_ok([
            records.create("/log"), records.create("/queue"), records.create("/wire-number", b"0"),
            records.create("/mount-number", b"0"), records.create("/mount-lock", b"-")])

    def steps(self, mountpoints):
        for step in (self.append, self.append, self.count, self.wire_turn, self.wire_turn):
            self._roamers.append(RoamingClient(self.ensemble, SESSION_MS, patience=1))
            yield lambda step=step, client=self._roamers[-1]: (
                time.sleep(PAUSE), client.connect() and step(client))
        for step, mountpoint in itertools.product((self.mount_turn, self.enqueue), mountpoints):
            yield lambda step=step, mountpoint=mountpoint: (time.sleep(PAUSE), step(mountpoint))

    def successes(self):
        return [sum(append.place is not None for append in self.appends), len(self.counts),
                sum(turn.acknowledged for turn in self.wire_turns),
                sum(turn.acknowledged for turn in self.mount_turns), len(self.queued)]

    def wait_for_progress(self):
        goals = [count + 5 for count in self.successes()]
        wait_until(lambda: all(map(int.__ge__, self.successes(), goals)), f"progress to {goals}")

    def append(self, client):
        token, began = next(self._tokens), time.monotonic()
        reply = client.call(records.multi(records.create("/log/", token, SEQUENTIAL),
                                          records.set_data("/log", b"")))
        succeeded = reply and reply.err == Err.OK and reply.value[0][0] != -1
        place = reply.value[1][1].version - 1 if succeeded else None
        self.appends.append(Append(began, time.monotonic(), token, place))

    def count(self, client):
        began = time.monotonic()
        replies = client.call_all([records.sync(), records.exists("/log")])
        if all(reply and reply.err == Err.OK for reply in replies):
            self.counts.append(Count(began, time.monotonic(), replies[1].value.version))

    def wire_turn(self, client):
        created, lock, number = client.call_all([
            records.create("/wire-lock", flags=EPHEMERAL), records.exists("/wire-lock"),
            records.get_data("/wire-number")])
        if not number or not lock.value or lock.value.ephemeral_owner != client.session_id:
            return
        # After a lost connection the lock may still be held from a turn that is on record.
        if created.err == Err.OK:
            read = int(number.value[0])
            reply = client.call(records.set_data("/wire-number", b"%d" % (read + 1)))
            self.wire_turns.append(Turn(lock.value.czxid, read, bool(reply and not reply.err)))
        client.call(records.delete("/wire-lock"))

    def mount_turn(self, mountpoint):
        with contextlib.suppress(OSError), open(mountpoint / "mount-lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            turn = Turn(int(os.getxattr(lock.fileno(), "user.zk.fence")),
                        int((mountpoint / "mount-number").read_text()), False)
            try:
                (mountpoint / "mount-number").write_text(str(turn.read + 1))
                turn = turn._replace(acknowledged=True)
            finally:
                self.mount_turns.append(turn)

    def enqueue(self, mountpoint):
        token = next(self._tokens)
        try:
            (mountpoint / "queue/item-").write_bytes(token)
            self.queued.append(token)
        except OSError:
            self.maybe_queued.append(token)

    def check(self):
        for client in self._roamers:
            client.disconnect()
        reader = self.ensemble.leader().wire()
        wait_until(lambda: reader.call(records.exists("/wire-lock")).err, "the last lock to go")
        tree = agreed_tree(self.ensemble)

        def values_under(parent):
            return [tree[path][0] for path in sorted(tree) if path.startswith(parent)]
        check_log(self.appends, self.counts, values_under("/log/"))
        check_turns(self.wire_turns, int(tree["/wire-number"][0]))
        check_turns(self.mount_turns, int(tree["/mount-number"][0]))
        queue = values_under("/queue/")
        assert len(set(queue)) == len(queue), "a write through a mount was doubled"
        assert set(self.queued) <= set(queue) <= {*self.queued, *self.maybe_queued}


class Faults:
    """Each leaves a majority that can work, if need be by restarting one."""

    def __init__(self, ensemble, network, rng):
        self.ensemble, self.network, self.rng = ensemble, network, rng
        self.all = [self.kill_minority, self.kill_all, self.pause_minority, self.cut_off_minority,
                    self.deafen_leader, self.mute_leader, self.bridge, self.rolling_restart,
                    self.strand_clients]

    def inject(self, fault):
        leader = self.ensemble.leader()
        others = [member for member in self.ensemble if member is not leader]
        fault(leader, self.rng.sample(others, len(others)))

    def heal(self):
        self.network.heal()
        for member in self.ensemble.running():
            member.resume()
        self.ensemble.start()

    def kill_minority(self, leader, others):
        leader.kill()
        others[0].kill()

    def kill_all(self, _, others):
        self.ensemble.kill()
        for member in others[:3]:
            member.spawn()

    def pause_minority(self, leader, others):
        leader.pause()
        others[0].pause()

    def cut_off_minority(self, leader, others):
        self.network.partition([leader, others[0]])

    def deafen_leader(self, leader, others):
        self.network.deafen([leader], others)

    def mute_leader(self, leader, others):
        self.network.deafen(others, [leader])

    def bridge(self, leader, others):
        """Two halves that reach each other only through one member."""
        self.network.partition([leader, others[0]], others[1:3])

    def strand_clients(self, leader, others):
        """Until their sessions have expired, with whatever they held or had sent."""
        self.network.deafen([leader, *others], [self.network.hub])
        time.sleep(1.5 * SESSION_MS / 1000)
        self.network.heal()

    def rolling_restart(self, leader, others):
        for member in [leader, *others]:
            assert member.stop() == 0
            member.start().wait_serving()


def mounted(ensemble, network, directory):
    directory.mkdir()
    return Mount(ensemble.hosts, directory, f"session_timeout={SESSION_MS}",
                 launcher=network.hub.launcher)


@pytest.mark.parametrize("seed, rounds", [
    (0, 1), *(pytest.param(seed, 4, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_history_stays_correct_under_faults(network, make_ensemble, tmp_path, seed, rounds):
    ensemble = network.place(make_ensemble(5, {"snapCount": 300}, start=False)).start()
    rng = random.Random(seed)
    faults = Faults(ensemble, network, rng)
    clients = Clients(ensemble)
    with (mounted(ensemble, network, tmp_path / "a") as first,
          mounted(ensemble, network, tmp_path / "b") as second):
        first.set("queue", "create_mode", "sequential")
        second.sync()
        with Workers(clients.steps([first, second])):
            for fault in rng.sample(faults.all * rounds, len(faults.all) * rounds):
                print(fault.__name__, clients.successes())
                faults.inject(fault)
                clients.wait_for_progress()
                faults.heal()
                clients.wait_for_progress()
    clients.check()


def test_a_cut_off_lock_holder_is_told_before_its_lock_is_given_away(network, make_ensemble):
    ensemble = network.place(make_ensemble(3, start=False)).start()
    leader, followers = ensemble.leader(), ensemble.followers()
    holder = leader.wire(timeout_ms=6000)
    holder.ok(records.create("/lock", flags=EPHEMERAL))
    network.partition([leader])
    with pytest.raises(ConnectionError):
        wait_until(lambda: holder.ok(records.ping()), "the member to drop its client")
    rival = ensemble.leader(among=followers).wire()
    rival.ok(records.exists("/lock", watch=True))
    assert rival.next_event() == (records.EventType.DELETED, "/lock")


def test_a_truncated_log_and_an_expiry_leave_no_ephemeral(network, make_ensemble):
    ensemble = network.place(make_ensemble(3, start=False)).start()
    leader, followers = ensemble.leader(), ensemble.followers()
    closing, creating = leader.wire(timeout_ms=4000), leader.wire(timeout_ms=4000)
    closing.ok(records.create("/closing", flags=EPHEMERAL))
    creating.ok(records.create("/creating", flags=EPHEMERAL))
    network.partition([leader])
    closing.send(records.Request(records.Op.CLOSE_SESSION, b""))
    creating.send(records.create("/uncommitted", flags=EPHEMERAL))
    assert closing.wait_closed() == creating.wait_closed() == []
    client = ensemble.leader(among=followers).wire()
    wait_until(lambda: client.ok(records.get_children("/")) == ["zookeeper"], "expiry")
    network.heal()
    for _ in range(2):
        assert [path for path in agreed_tree(ensemble) if not path.startswith("/zoo")] == ["/"]
        leader.kill()
        leader.start()


GOOD_APPENDS = [Append(0, 1, "a", 0), Append(2, 3, "b", 1), Append(2, 3, "unanswered", None)]


@pytest.mark.parametrize("counts, log", [
    ([], ["a"]), ([], ["b", "a"]), ([], ["a", "b", "unanswered", "unanswered"]),
    ([], ["a", "b", "stranger"]), ([Count(4, 5, 1)], ["a", "b"]), ([Count(0, 1, 2)], ["a", "b"]),
    ([Count(4, 5, 3)], ["a", "b"])],
    ids=["lost", "moved", "doubled", "invented", "stale", "early", "rolled-back"])
def test_the_checker_rejects_a_bad_log(counts, log):
    check_log(GOOD_APPENDS, [Count(4, 5, 2)], ["a", "b", "unanswered"])
    with pytest.raises(AssertionError):
        check_log(GOOD_APPENDS, counts, log)


@pytest.mark.parametrize("second, final", [(Turn(1, 1, True), 2), (Turn(2, 0, True), 1),
                                           (Turn(2, 1, True), 1)],
                         ids=["one-fence", "two-holders", "lost"])
def test_the_checker_rejects_bad_turns(second, final):
    check_turns([Turn(1, 0, True), Turn(2, 1, True)], 2)
    with pytest.raises(AssertionError):
        check_turns([Turn(1, 0, True), second], final)
