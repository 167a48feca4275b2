"""Hosts in network namespaces, joined by a bridge and parted by nftables. Needs root."""

import contextlib
import ctypes
import os
import subprocess

from .process import Process
from .waiting import wait_until

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.77.0"


def _enter(namespace_file):
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), _CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "setns")


class Namespace:
    """One host. It has no name, and so goes when the process that holds it does."""

    def __init__(self, address):
        self.host = address
        self.holder = Process(["unshare", "--net", "sleep", "infinity"], os.devnull)
        self.path = f"/proc/{self.holder.pid}/ns/net"
        self.launcher = ["nsenter", f"--net={self.path}"]
        program = f"/proc/{self.holder.pid}/exe"
        wait_until(lambda: os.readlink(program).endswith("/sleep"), "a namespace")
        self.ip("link set lo up")

    def ip(self, *commands):
        self._feed(["ip", "-batch", "-"], "\n".join(commands))

    def ignore(self, addresses):
        """Drops all packets from these addresses, and from no others."""
        rules = "".join(f"ip saddr {address} drop\n" for address in addresses)
        self._feed(["nft", "-f", "-"], "flush ruleset\ntable ip partition {\nchain input {\n"
                   f"type filter hook input priority 0\n{rules}}}\n}}")

    def _feed(self, command, text):
        subprocess.run([*self.launcher, *command], input=text + "\n", text=True, check=True)


class Network(contextlib.ExitStack):
    """While open, the calling thread and the threads it starts are on `hub`, which reaches all."""

    def __enter__(self):
        self._hosts = {}
        self.hub = self._new_host(254)
        self.hub.ip("link add bridge0 type bridge", f"addr add {self.hub.host}/24 dev bridge0",
                    "link set bridge0 up")
        self.callback(_enter, self.enter_context(open("/proc/thread-self/ns/net")))
        with open(self.hub.path) as hub:
            _enter(hub)
        return self

    def place(self, ensemble):
        """Gives each member a host of its own, before it is started."""
        for member in ensemble:
            namespace = self._hosts[member] = self._new_host(member.id)
            port = f"port{member.id}"
            self.hub.ip(f"link add {port} type veth peer name eth0 netns {namespace.holder.pid}",
                        f"link set {port} master bridge0 up")
            namespace.ip(f"addr add {namespace.host}/24 dev eth0", "link set eth0 up")
            member.host, member.launcher = namespace.host, namespace.launcher
        return ensemble

    def deafen(self, listeners, speakers):
        """One way: `listeners` hear nothing from `speakers`."""
        for member in listeners:
            self._hosts[member].ignore(speaker.host for speaker in speakers)

    def partition(self, side, other_side=None):
        """Both ways; by default from all other members."""
        other_side = other_side or [member for member in self._hosts if member not in side]
        self.deafen(side, other_side)
        self.deafen(other_side, side)

    def heal(self):
        self.deafen(self._hosts, [])

    def _new_host(self, number):
        host = Namespace(f"{_SUBNET}.{number}")
        self.callback(host.holder.kill)
        return host
