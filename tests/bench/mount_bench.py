#!/usr/bin/python3
"""Times the mount on one durable server beside bindfs over tmpfs, which is FUSE without a network.

Prints a Markdown table. Each figure is the median of several rounds, in which the two take turns.
"""

import argparse
import contextlib
import fcntl
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

BIN = Path(os.environ.get("QUORUMFS_BIN", Path(__file__).resolve().parents[2] / "build/bin"))
VALUE = b"x" * 99 + b"\n"
Work = Callable[[Path], object]


@contextlib.contextmanager
def server(directory: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = directory / "zoo.cfg"
    config.write_text(f"dataDir={directory}/data\nclientPort={port}\n"
                      "clientPortAddress=127.0.0.1\nadmin.enableServer=false\n")
    with subprocess.Popen([BIN / "quorumd", config], stderr=subprocess.DEVNULL) as process:
        try:
            yield f"127.0.0.1:{port}"
        finally:
            process.terminate()


@contextlib.contextmanager
def mounted(command: list[str], scratch: Path) -> Iterator[Path]:
    point = Path(tempfile.mkdtemp(dir=scratch))
    subprocess.run([*command, point], check=True)
    try:
        yield point
    finally:
        subprocess.run(["fusermount3", "-uz", point], check=True)


def shell(script: str) -> Work:
    return lambda point: subprocess.run(["bash", "-ec", script], cwd=point, check=True,
                                        stdout=subprocess.DEVNULL)


def reread(times: int) -> Work:
    def work(point: Path) -> None:
        path = str(point / "files/0")
        for _ in range(times):
            file = os.open(path, os.O_RDONLY)
            assert os.read(file, 4096) == VALUE
            os.close(file)
    return work


def get_attribute(files: int) -> Work:
    return lambda point: [os.getxattr(point / f"files/{n}", "user.zk.version")
                          for n in range(files)]


def seconds(work: Work, point: Path) -> float:
    start = time.perf_counter()
    work(point)
    return time.perf_counter() - start


def lock_hand_off(first: Path, second: Path) -> float:
    """Two mounts take turns at a lock that the other is waiting for."""
    turns = 200
    start = time.perf_counter()
    child = os.fork()
    with open((first if child else second) / "files/0") as file:
        for _ in range(turns):
            fcntl.flock(file, fcntl.LOCK_EX)
            fcntl.flock(file, fcntl.LOCK_UN)
    if not child:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    return (time.perf_counter() - start) / (2 * turns)


def write_to_event(writer: Path, watched: Path) -> float:
    """From the start of a write on one mount until CLOSE_WRITE on another."""
    command = ["inotifywait", "-m", "-e", "close_write", str(watched / "files/0")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as watcher:
        assert watcher.stdout
        next_line = watcher.stdout.readline
        while b"established" not in next_line():
            pass
        delays = [seconds(lambda point: ((point / "files/0").write_bytes(VALUE), next_line()),
                          writer) for _ in range(200)]
        watcher.terminate()
    return statistics.median(delays)


def comparisons(files: int) -> dict[str, Work]:
    """In the order in which they run. Those called cold get a new mount."""
    echo = f"for ((i = 0; i < {files}; i++)); do echo {VALUE.decode().strip()} > files/$i; done"
    return {
        "`ls -l`, cold": shell("ls -l files"),
        "`ls -l`, warm": shell("ls -l files"),
        "`grep -r`, cold": shell("grep -rc x files"),
        "`grep -r`, warm": shell("grep -rc x files"),
        "open, read, close of one file": reread(files),
        "`echo x > f`": shell(echo),
        "`getxattr`": get_attribute(files),
        "`cp -r`": shell("cp -r files copy"),
        "`rm -r`": shell("rm -r copy"),
    }


def one_round(command: list[str], scratch: Path, works: dict[str, Work]) -> dict[str, float]:
    times = {}
    with contextlib.ExitStack() as mounts:
        for name, work in works.items():
            if "cold" in name:
                mounts.close()
                point = mounts.enter_context(mounted(command, scratch))
            with contextlib.suppress(OSError):  # bindfs has no user.zk.version.
                times[name] = seconds(work, point)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    works = comparisons(options.files)
    with (tempfile.TemporaryDirectory(dir="/var/tmp") as on_disk,
          tempfile.TemporaryDirectory(dir="/dev/shm") as in_memory,
          server(Path(on_disk)) as address):
        scratch = Path(on_disk)
        ours, theirs = [str(BIN / "quorumfs"), address], ["bindfs", "--no-allow-other", in_memory]
        for command in (ours, theirs):
            with mounted(command, scratch) as point:
                (point / "files").mkdir()
                for number in range(options.files):
                    (point / f"files/{number}").write_bytes(VALUE)
        rounds = [(one_round(ours, scratch, works), one_round(theirs, scratch, works))
                  for _ in range(options.rounds)]

        print(f"| {options.files} files of 100 bytes, µs a file | quorumfs | bindfs | Speed |")
        print("|---|---|---|---|")
        for name in works:
            our, *their = (statistics.median(times[name] for times in side) / options.files * 1e6
                           for side in zip(*rounds) if name in side[0])
            rival = f"{their[0]:.1f} | {their[0] / our:.2f}x" if their else "|"
            print(f"| {name} | {our:.1f} | {rival} |")
        with mounted(ours, scratch) as first, mounted(ours, scratch) as second:
            for name, measure in (("a lock handed to another mount", lock_hand_off),
                                  ("a write until its event elsewhere", write_to_event)):
                print(f"| {name} | {measure(first, second) * 1e6:.0f} | | |")


if __name__ == "__main__":
    main()
