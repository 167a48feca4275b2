"""A throwaway host with a real systemd, in which a package can be installed."""

import subprocess
import tempfile
from pathlib import Path

from .process import Process
from .waiting import DEADLINE, wait_until

_NAMESPACES = ["--pid", "--mount", "--cgroup", "--net", "--uts", "--ipc"]


class Machine:
    """Has this host's files, but its own changes to them, processes, mounts and loopback."""

    def __init__(self, directory):
        scratch = directory / "scratch"
        scratch.mkdir(parents=True)
        hierarchy = subprocess.check_output(["findmnt", "-fnt", "cgroup2", "-o", "TARGET"],
                                            text=True).strip()
        own = Path("/proc/self/cgroup").read_text().partition("0::/")[2].strip()
        self._cgroup = Path(tempfile.mkdtemp(prefix="quorumfs-test-", dir=Path(hierarchy, own)))
        self._init = None
        self._process = Process(
            ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', self._cgroup,
             "unshare", "--fork", "--kill-child", *_NAMESPACES,
             Path(__file__).with_name("boot-machine"), scratch], directory / "console")

    def __enter__(self):
        try:
            wait_until(self._booted, "systemd to boot")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        wait_until(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(),
                   "the machine's processes to end")
        for cgroup in sorted(self._cgroup.glob("**"), reverse=True):
            cgroup.rmdir()

    def link(self, name, other):
        """Adds a cable whose ends are `name` here and eth0 there."""
        subprocess.run(["ip", "link", "add", name, "netns", self._init, "type", "veth",
                        "peer", "name", "eth0", "netns", other._init], check=True)

    def attempt(self, script, stdin=b"", timeout=DEADLINE):
        """Runs a bash script there, as root."""
        return subprocess.run(
            ["nsenter", "--target", self._init, "--root", "--wd", *_NAMESPACES, "env", "-i",
             "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "bash", "-euo", "pipefail",
             "-c", script], input=stdin, capture_output=True, timeout=timeout)

    def run(self, script, **options):
        """The output of a script that must succeed."""
        done = self.attempt(script, **options)
        assert done.returncode == 0, f"{script}\n{done.stderr.decode()}\n{self.journal()}"
        return done.stdout.decode().strip()

    def succeeds(self, script):
        return self.attempt(script).returncode == 0

    def wait_for(self, script):
        try:
            wait_until(lambda: self.succeeds(script), script, interval=0.1)
        except AssertionError as failure:
            raise AssertionError(f"{failure}\n{self.journal()}") from None

    def write(self, path, content):
        data = content.encode() if isinstance(content, str) else content
        self.run(f"install -Dm644 /dev/null '{path}' && cat > '{path}'", stdin=data)

    def show(self, unit, name):
        return self.run(f"systemctl show --value --property {name} {unit}")

    def journal(self):
        return self.attempt("journalctl --no-pager --lines 60").stdout.decode()

    def _booted(self):
        assert self._process.running, self._process.log()
        pid = self._process.pid
        self._init = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        # Until it is systemd, its root is still the host's.
        return (self._init and Path(f"/proc/{self._init}/comm").read_text() == "systemd\n"
                and self.succeeds("systemctl is-active systemd-journald"))
