"""A blocking client that sends exactly what it is told: no pings, retries or reconnects."""

import socket
from collections import deque, namedtuple

from .records import Event, Op, Reader, Request, buffer, int32, int64
from .waiting import DEADLINE

Reply = namedtuple("Reply", "xid zxid err value")

_EVENT_XID = -1
_RESERVED_XIDS = {Op.PING: -2, Op.AUTH: -4, Op.SET_WATCHES: -8, Op.SET_WATCHES2: -8}


class Closed(ConnectionError):
    """The server closed the connection."""


class WireClient:
    """Requests come from `records`: `client.ok(records.create("/a"))`.

    `endpoint` is (host, port) or a connected socket, such as a TLS one. Unless `handshake` is
    false it opens or resumes a session, with the options of `connect`.
    """

    def __init__(self, endpoint, handshake=True, patience=DEADLINE, **options):
        is_socket = isinstance(endpoint, socket.socket)
        self.socket = endpoint if is_socket else socket.create_connection(endpoint, patience)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.events = []
        self.last_zxid = 0
        self._input = self.socket.makefile("rb")
        self._xid = 0
        self._pending = deque()
        if handshake:
            try:
                self.connect(**options)
            except OSError:
                self.disconnect()
                raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.disconnect()

    def connect(self, timeout_ms=60000, session_id=0, password=bytes(16), last_zxid=0,
                read_only=False):
        """`read_only=None` omits that byte, as old clients do. An expired session gets id 0."""
        flag = b"" if read_only is None else bytes([read_only])
        self.send_frame(int32(0) + int64(last_zxid) + int32(timeout_ms) + int64(session_id)
                        + buffer(password) + flag)
        reply = Reader(self.read_frame())
        _, self.timeout_ms, self.session_id = reply.unpack(">iiq")
        self.password = reply.buffer()
        self.read_only = reply.unpack("?")[0] if reply.remaining else None
        self.last_zxid = last_zxid

    @property
    def session(self):
        """The options that resume this session: `member.wire(**client.session)`."""
        return dict(session_id=self.session_id, password=self.password,
                    timeout_ms=self.timeout_ms, last_zxid=self.last_zxid)

    def send_frame(self, payload):
        self.socket.sendall(buffer(payload))

    def read_frame(self):
        return self._read(Reader(self._read(4)).int32())

    def send(self, *requests):
        """Pipelines the requests in one write."""
        frames = []
        for op, body in requests:
            self._xid += 1
            xid = _RESERVED_XIDS.get(op, self._xid)
            self._pending.append((xid, op))
            frames.append(buffer(int32(xid) + int32(op) + body))
        self.socket.sendall(b"".join(frames))

    def receive(self):
        """The next reply. Events that come before it are added to `events`."""
        while (reply := self._receive_one()) is None:
            pass
        return reply

    def call(self, request):
        self.send(request)
        return self.receive()

    def ok(self, request):
        """The value of a request that must succeed."""
        return self.all_ok([request])[0]

    def all_ok(self, requests, window=500):
        """The values of many requests that must succeed, with `window` in flight."""
        requests = list(requests)
        values = []
        for start in range(0, len(requests), window):
            batch = requests[start:start + window]
            self.send(*batch)
            for request in batch:
                reply = self.receive()
                assert reply.err == 0, f"error {reply.err} for {request!r:.200}"
                values.append(reply.value)
        return values

    def next_event(self):
        while not self.events:
            assert self._receive_one() is None, "a reply came before the event"
        return self.events.pop(0)

    def take_events(self):
        events, self.events = self.events, []
        return events

    def wait_closed(self):
        """Reads until the server closes, and returns the frames that came first."""
        frames = []
        try:
            while True:
                frames.append(self.read_frame())
        except ConnectionError:
            return frames

    def close_session(self):
        self.ok(Request(Op.CLOSE_SESSION, b""))
        self.disconnect()

    def disconnect(self):
        """Drops the connection and leaves the session."""
        self._input.close()
        self.socket.close()

    def _read(self, size):
        data = self._input.read(size)
        if len(data) < size:
            raise Closed("the server closed the connection")
        return data

    def _receive_one(self):
        frame = Reader(self.read_frame())
        xid, zxid, err = frame.unpack(">iqi")
        if xid == _EVENT_XID:
            kind, _ = frame.unpack(">ii")
            self.events.append(Event(kind, frame.string()))
            return None
        expected, op = self._pending.popleft()
        assert xid == expected, f"the reply to {xid} came in place of that to {expected}"
        self.last_zxid = max(self.last_zxid, zxid)
        value = frame.body(op) if err == 0 else None
        assert err != 0 or not frame.remaining, f"surplus bytes in the reply to opcode {op}"
        return Reply(xid, zxid, err, value)
