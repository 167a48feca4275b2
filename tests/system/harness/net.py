"""Ports, addresses and four-letter words."""

import random
import socket

from .waiting import DEADLINE

# Below the kernel's ephemeral range, so no outgoing connection takes a stopped member's port.
_PORTS = range(12000, 32000)
_claims = {}
_random = random.SystemRandom()


def free_port():
    """A port that no other test process on this machine is given until it is released.

    The claim is an abstract Unix socket, which the kernel drops however the process ends.
    """
    while True:
        port = _random.choice(_PORTS)
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0quorumfs-test-port-{port}")
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims[port] = claim
        return port


def release_port(port):
    _claims.pop(port).close()


def host_and_port(host, port):
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def four_letter_word(endpoint, word, timeout=DEADLINE):
    """The whole answer of the server at (host, port)."""
    with socket.create_connection(endpoint, timeout) as connection:
        connection.sendall(word.encode())
        return b"".join(iter(lambda: connection.recv(65536), b"")).decode()
