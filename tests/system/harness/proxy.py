"""A TCP proxy that can cut or stall the connections through it."""

import contextlib
import socket
import threading

from .net import free_port, host_and_port, release_port


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Proxy:
    """Listens on loopback and forwards to `target`, a (host, port) that may be changed."""

    def __init__(self, target):
        self.target = target
        self.endpoint = ("127.0.0.1", free_port())
        self.address = host_and_port(*self.endpoint)
        self.accepted = 0
        self._changed = threading.Condition()
        self._links = set()
        self._refusing = False
        self._stalled = set()
        self._listener = socket.create_server(self.endpoint)
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def cut(self):
        """Drops the present connections, with any stalled bytes. New ones get through."""
        with self._changed:
            for link in self._links:
                for connection in link:
                    _shut(connection)
            self._links.clear()
            self._changed.notify_all()

    def refuse(self):
        """Drops the present connections, and new ones until `heal`."""
        with self._changed:
            self._refusing = True
            self.cut()

    def stall(self, requests=True, replies=True):
        """Holds back bytes until `heal`, and leaves the connections open."""
        with self._changed:
            self._stalled = {name for name, held in
                             (("requests", requests), ("replies", replies)) if held}
            self._changed.notify_all()

    def heal(self):
        with self._changed:
            self._refusing = False
            self.stall(requests=False, replies=False)

    def close(self):
        self.refuse()
        _shut(self._listener)
        self._listener.close()
        release_port(self.endpoint[1])

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        if self._refusing:
            client.close()
            return
        with contextlib.suppress(OSError), client, socket.create_connection(self.target) as server:
            link = (client, server)
            with self._changed:
                if self._refusing:
                    return
                self._links.add(link)
                self.accepted += 1  # Only now can cut() reach it.
            replies = threading.Thread(
                target=self._pump, args=(link, server, client, "replies"), daemon=True)
            replies.start()
            self._pump(link, client, server, "requests")
            replies.join()
            with self._changed:
                self._links.discard(link)

    def _pump(self, link, source, sink, direction):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                data = source.recv(65536)
                with self._changed:
                    self._changed.wait_for(
                        lambda: direction not in self._stalled or link not in self._links)
                if not data:
                    break
                sink.sendall(data)
        _shut(source)
        _shut(sink)
