"""Clients that keep working in the background while a test injects faults."""

import itertools
import random
import threading
import time

from . import records
from .records import Err
from .trees import agreed_tree
from .waiting import DEADLINE, wait_until
from .wire import WireClient


class Workers:
    """Threads that each repeat a step until the `with` block ends; their failures are its own."""

    def __init__(self, steps):
        self._stopping = threading.Event()
        self._failures = []
        self._threads = [threading.Thread(target=self._repeat, args=(step,), daemon=True)
                         for step in steps]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join(DEADLINE)
        if self._failures:
            raise self._failures[0]
        assert not any(thread.is_alive() for thread in self._threads), "a worker is stuck"

    def _repeat(self, step):
        try:
            while not self._stopping.is_set():
                step()
        except Exception as failure:
            self._failures.append(failure)


class RoamingClient:
    """A session that moves to a random member when its own fails, and is replaced on expiry."""

    def __init__(self, members, timeout_ms=60000, patience=DEADLINE):
        self.members = list(members)
        self.connection = None
        self.session_id = None
        self.expiries = 0
        self._patience = patience
        self._session = {"timeout_ms": timeout_ms}

    def connect(self):
        """One attempt; true if connected."""
        if self.connection:
            return True
        try:
            endpoint = random.choice(self.members).endpoint
            self.connection = WireClient(endpoint, patience=self._patience, **self._session)
        except OSError:
            time.sleep(0.02)
            return False
        self.session_id = self.connection.session_id
        if not self.session_id:
            self.expiries += 1
            self.abandon_session()
        return self.connection is not None

    def call_all(self, requests):
        """A reply for each request, or None where the connection was lost before it came."""
        replies = []
        if self.connection:
            try:
                self.connection.send(*requests)
                while len(replies) < len(requests):
                    replies.append(self.connection.receive())
            except OSError:
                self.disconnect()
        return replies + [None] * (len(requests) - len(replies))

    def call(self, request):
        return self.call_all([request])[0]

    def disconnect(self):
        if self.connection:
            if self.connection.session_id:
                self._session = self.connection.session
            self.connection.disconnect()
            self.connection = None

    def abandon_session(self):
        self.disconnect()
        self._session.update(session_id=0, password=bytes(16))


class WriteLoad(Workers):
    """Pipelined creates under /load, with a record of which were acknowledged."""

    def __init__(self, members, clients=3, in_flight=16, value=b"v" * 100):
        self.acknowledged = []
        self.unanswered = []
        self._value = value
        self._in_flight = in_flight
        self._names = itertools.count()
        self._clients = [RoamingClient(members) for _ in range(clients)]
        self._clients[0].members[0].wire().ok(records.create("/load"))
        super().__init__(lambda client=client: self._write(client) for client in self._clients)

    def __exit__(self, *failure):
        super().__exit__(*failure)
        for client in self._clients:
            client.disconnect()

    def wait_for_progress(self, writes=300):
        goal = len(self.acknowledged) + writes
        wait_until(lambda: len(self.acknowledged) >= goal or self._failures, "more writes")

    def assert_nothing_lost(self, members):
        tree = agreed_tree(members, "/load")
        assert [p for p in self.acknowledged if p not in tree or tree[p][0] != self._value] == []
        assert tree.keys() - {"/load", *self.acknowledged, *self.unanswered} == set()
        assert [client.expiries for client in self._clients] == [0] * len(self._clients)

    def _write(self, client):
        if not client.connect():
            return
        paths = [f"/load/{next(self._names)}" for _ in range(self._in_flight)]
        replies = client.call_all([records.create(path, self._value) for path in paths])
        for path, reply in zip(paths, replies):
            assert reply is None or reply.err == Err.OK, f"{path}: {reply}"
            (self.acknowledged if reply else self.unanswered).append(path)
        # Unpaced, the tree would grow faster than a test can read it back.
        time.sleep(0.01)
