"""A child process with a log file, which never outlives the tests."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .waiting import DEADLINE

ROOT = Path(__file__).resolve().parents[3]

# The parent-death signal follows the thread that forked, so one lasting thread does all forking.
_spawner = ThreadPoolExecutor(1)


def binary(name):
    """One of our programs, from $QUORUMFS_BIN (a sanitizer build, say) or else build/bin."""
    path = Path(os.environ.get("QUORUMFS_BIN", ROOT / "build/bin")).resolve() / name
    assert path.exists(), f"{path} is missing: ./run build"
    return str(path)


class Process:
    """Runs `command` with its output appended to `log_path`."""

    def __init__(self, command, log_path, env=None):
        self.log_path = Path(log_path)
        with open(log_path, "ab") as log:
            self._child = _spawner.submit(
                subprocess.Popen, ["setpriv", "--pdeathsig", "KILL", *map(str, command)],
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env={**os.environ, **(env or {})}).result()
        self.pid = self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    def log(self):
        return self.log_path.read_text(errors="replace")

    def signal(self, number):
        self._child.send_signal(number)

    def wait(self, timeout=DEADLINE):
        """The exit status; negative for a signal."""
        return self._child.wait(timeout)

    def stop(self):
        # In this order: a later SIGCONT could cancel the stop that LeakSanitizer waits for at exit.
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.signal(signal.SIGKILL)
        return self.wait()
