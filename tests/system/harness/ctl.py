"""Runs `quorumctl`."""

import json
import subprocess

from .process import Process, binary
from .waiting import DEADLINE


class Ctl:
    """`quorumctl --server HOSTS OPTION...`, waiting as long as a loaded machine may need."""

    def __init__(self, hosts, *options):
        self.words = [binary("quorumctl"), "--server", hosts,
                      "--connect-timeout", str(DEADLINE), *map(str, options)]

    def run(self, *words, stdin=b"", **options):
        return subprocess.run([*self.words, *map(str, words)], input=stdin, capture_output=True,
                              timeout=2 * DEADLINE, **options)

    def __call__(self, *words, **options):
        """The output of a command that must succeed."""
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def json(self, *words, **options):
        return json.loads(self("--json", *words, **options))

    def fails(self, code, *words, **options):
        """The message of a command that must exit with `code`."""
        done = self.run(*words, **options)
        assert done.returncode == code, (done.returncode, done.stderr.decode())
        return done.stderr.decode()

    def spawn(self, log_path, *words):
        return Process([*self.words, *words], log_path)
