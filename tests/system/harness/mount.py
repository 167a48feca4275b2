"""A `quorumfs` process and its mount point."""

import os
import subprocess
from pathlib import Path

from .process import Process, binary
from .waiting import DEADLINE, wait_until


def is_mounted(path):
    """Without asking the mount, which may not answer."""
    return f" {path} " in Path("/proc/self/mountinfo").read_text()


class Mount:
    """Mounts `servers` on DIRECTORY/mnt. `mount / "name"` is a Path in it."""

    def __init__(self, servers, directory, *options, launcher=()):
        self.path = Path(directory).resolve() / "mnt"
        self.path.mkdir(exist_ok=True)
        command = [binary("quorumfs"), servers, self.path, "-f", "-o", ",".join(options)]
        self.process = Process([*launcher, *command], Path(directory) / "log")
        self._children = []
        wait_until(lambda: "mounted" in self.log() or not self.process.running, "the mount")
        assert self.process.running, self.log()

    def __truediv__(self, name):
        return self.path / name

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def log(self):
        return self.process.log()

    def processes(self):
        """The ids of the daemon and its replayer, as far as they are alive."""
        found = subprocess.run(["pgrep", "-f", f"quorumfs .* {self.path} -f"], capture_output=True)
        return found.stdout.split()

    def spawn(self, script, **env):
        """Starts a bash script in the mount's root. It is killed when the mount closes."""
        child = subprocess.Popen(
            ["bash", "-c", f'cd "$MNT" || exit\n{script}'], text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env={**os.environ, "LC_ALL": "C", "MNT": str(self.path), **env})
        self._children.append(child)
        return child

    def run(self, script, **env):
        child = self.spawn(script, **env)
        out, err = child.communicate(timeout=5 * DEADLINE)
        self._children.remove(child)
        return subprocess.CompletedProcess(script, child.returncode, out, err)

    def sh(self, script, **env):
        """The output of a script in which nothing may fail or complain."""
        result = self.run(f"set -eo pipefail\n{script}", **env)
        assert (result.returncode, result.stderr) == (0, ""), result
        return result.stdout

    def get(self, name, attribute):
        return os.getxattr(self / name, f"user.zk.{attribute}").decode()

    def set(self, name, attribute, value):
        os.setxattr(self / name, f"user.zk.{attribute}", value.encode())

    def sync(self):
        self.set("", "sync", "1")

    def counters(self):
        return {line.split()[0]: int(line.split()[1])
                for line in self.get("", "counters").splitlines()}

    def wait_for_state(self, state):
        wait_until(lambda: self.get("", "state") == state, f"the mount to be {state}")

    def close(self):
        """Unmounts, and fails if the daemon has crashed."""
        for child in self._children:
            if child.poll() is None:
                os.killpg(child.pid, 9)
        try:
            status = self.process.stop()
        finally:
            self.process.kill()
            if is_mounted(self.path):
                subprocess.run(["fusermount3", "-uz", self.path], check=True)
        for child in self._children:
            child.wait(DEADLINE)
        assert status in (0, -9), self.log()
