"""Random operations from two mounts and a direct client against a model, while connections drop."""

import errno
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

OPERATIONS = "write append create read read unlink mkdir mkdir rmdir list rename".split()


class Model:
    """`files` maps a path to its data and version; `directories` is a set of paths."""

    def __init__(self):
        self.files = {}
        self.directories = {""}

    def children(self, path):
        return sorted(os.path.basename(other) for other in [*self.files, *self.directories]
                      if other and os.path.dirname(other) == path)

    def check_parent(self, path):
        parent = os.path.dirname(path)
        if parent:
            self.check_parent(parent)
        if parent not in self.directories:
            raise OSError(errno.ENOTDIR if parent in self.files else errno.ENOENT, "")

    def check_file(self, path, must_exist=True):
        self.check_parent(path)
        if path in self.directories:
            raise OSError(errno.EISDIR, "")
        if must_exist and path not in self.files:
            raise OSError(errno.ENOENT, "")

    def check_directory(self, path):
        self.check_parent(f"{path}/child")

    def check_absent(self, path):
        self.check_parent(path)
        if path in self.files or path in self.directories:
            raise OSError(errno.EEXIST, "")

    def write(self, path, data):
        self.check_file(path, must_exist=False)
        self.files[path] = (data, self.files.get(path, (b"", -1))[1] + 1)

    def append(self, path, data):
        self.write(path, self.files.get(path, (b"", 0))[0] + data)

    def create(self, path, data):
        self.check_absent(path)
        self.files[path] = (data, 2)  # Made empty at the open, which takes a version of its own.

    def read(self, path, _):
        self.check_file(path)
        return *self.files[path], len(self.files[path][0])

    def unlink(self, path, _):
        self.check_file(path)
        del self.files[path]

    def mkdir(self, path, _):
        self.check_absent(path)
        self.directories.add(path)

    def rmdir(self, path, _):
        if self.list(path, _):
            raise OSError(errno.ENOTEMPTY, "")
        self.directories.remove(path)

    def list(self, path, _):
        self.check_directory(path)
        return self.children(path)

    def rename(self, path, target):
        self.write(target, self.files.pop(path)[0])


class OnMount:
    def __init__(self, mount):
        self.mount = mount

    def _put(self, path, mode, data):
        with open(self.mount / path, mode) as file:
            file.write(data)

    def write(self, path, data):
        self._put(path, "wb", data)

    def append(self, path, data):
        self._put(path, "ab", data)

    def create(self, path, data):
        self._put(path, "xb", data)

    def read(self, path, _):
        data = (self.mount / path).read_bytes()
        return data, int(self.mount.get(path, "version")), (self.mount / path).stat().st_size

    def unlink(self, path, _):
        os.unlink(self.mount / path)

    def mkdir(self, path, _):
        os.mkdir(self.mount / path)

    def rmdir(self, path, _):
        os.rmdir(self.mount / path)

    def list(self, path, _):
        return sorted(os.listdir(self.mount / path))

    def rename(self, path, target):
        os.rename(self.mount / path, self.mount / target)


def outcome(actor, operation, *arguments):
    try:
        return getattr(actor, operation)(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]


def change_directly(zk, model, path, data):
    """Writes, or deletes what is there, as far as the model allows."""
    if path in model.files and len(data) % 2:
        zk.set(path, data)
        model.write(path, data)
    elif not outcome(model, "unlink", path, None) or not outcome(model, "rmdir", path, None):
        zk.delete(path)
    elif not outcome(model, "write", path, data):
        zk.create(path, data)


def any_path(rng):
    return "/".join(rng.choices("abc", k=rng.choice([1, 1, 2, 2, 2, 3])))


def run_steps(rng, steps, mounts, zk, model, cut):
    last = None
    for step in range(steps):
        if step % 150 == 50:
            threading.Timer(rng.uniform(0, 0.02), cut).start()
        actor = rng.choice([*mounts, *mounts, zk])
        path, argument = any_path(rng), b"%d;" % step * rng.randint(1, 9)
        if actor is zk:
            change_directly(zk, model, path, argument)
        else:
            if actor is not last:
                actor.sync()
            operation = rng.choice(OPERATIONS)
            if operation == "rename":
                argument = any_path(rng)
                if path == argument or path not in model.files or outcome(
                        model, "check_file", argument, False):
                    continue
            assert outcome(OnMount(actor), operation, path, argument) == outcome(
                model, operation, path, argument), f"step {step}: {operation} {path}"
        last = actor


@pytest.mark.parametrize("seed, steps", [(1, 1500), (2, 1500),
                                         pytest.param(3, 30000, marks=pytest.mark.slow)])
def test_random_operations_match_the_model(make_mount, proxy, zk, seed, steps):
    mounts = [make_mount("timeout=120", "session_timeout=60000", via=proxy) for _ in range(2)]
    model = Model()
    run_steps(random.Random(seed), steps, mounts, zk, model, proxy.cut)

    assert all(mount.counters()["connections"] > 1 for mount in mounts)
    for path in model.directories:
        assert sorted(zk.get_children(f"/{path}")) == model.children(path)
    for path, expected in model.files.items():
        data, stat = zk.get(path)
        assert (data, stat.version) == expected


def test_racing_workers_meet_only_the_errors_that_a_race_explains(make_mount, proxy, zk):
    mounts = [make_mount("timeout=120", "session_timeout=60000", via=proxy) for _ in range(2)]
    explained = {"ENOENT", "EEXIST", "ENOTDIR", "EISDIR", "ENOTEMPTY", "EXDEV", "ESTALE"}

    def work(seed):
        rng, actor = random.Random(seed), OnMount(mounts[seed % 2])
        for step in range(600):
            operation = rng.choice(OPERATIONS)
            path, target = any_path(rng), any_path(rng)
            if target.startswith(path) or path.startswith(target):
                continue
            try:
                getattr(actor, operation)(path, target if operation == "rename" else b"[x]")
                data = (actor.mount / path).read_bytes()
                assert data == b"[x]" * (len(data) // 3)
            except OSError as error:
                assert errno.errorcode[error.errno] in explained, (operation, path)
            if seed == 0 and step % 200 == 100:
                proxy.cut()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))

    def listing(path):
        data, stat = zk.get(path or "/")
        below = [line for name in zk.get_children(path or "/")
                 for line in listing(f"{path}/{name}")]
        is_file = stat.cversion == 0 and (data or stat.version)
        return [f".{path} {len(data)}"] if is_file else [f".{path}", *below]
    for mount in mounts:
        mount.sync()
        found = mount.sh("find . -type f -printf '%p %s\\n' -o -print")
        assert sorted(found.splitlines()) == sorted(listing(""))
