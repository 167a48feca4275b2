"""ZooKeeper's records, written apart from the product's codec so that each checks the other."""

import struct
from collections import namedtuple
from enum import IntEnum

Op = IntEnum("Op", dict(
    CREATE=1, DELETE=2, EXISTS=3, GET_DATA=4, SET_DATA=5, GET_ACL=6, SET_ACL=7, GET_CHILDREN=8,
    SYNC=9, PING=11, GET_CHILDREN2=12, CHECK=13, MULTI=14, CREATE2=15, RECONFIG=16,
    CHECK_WATCHES=17, REMOVE_WATCHES=18, CREATE_CONTAINER=19, CREATE_TTL=21, MULTI_READ=22,
    AUTH=100, SET_WATCHES=101, SASL=102, GET_EPHEMERALS=103, GET_ALL_CHILDREN_NUMBER=104,
    SET_WATCHES2=105, ADD_WATCH=106, WHO_AM_I=107, CLOSE_SESSION=-11))
Err = IntEnum("Err", dict(
    OK=0, RUNTIME_INCONSISTENCY=-2, MARSHALLING=-5, UNIMPLEMENTED=-6, BAD_ARGUMENTS=-8,
    NEW_CONFIG_NO_QUORUM=-13, RECONFIG_IN_PROGRESS=-14, NO_NODE=-101, NO_AUTH=-102,
    BAD_VERSION=-103, NO_CHILDREN_FOR_EPHEMERALS=-108, NODE_EXISTS=-110, NOT_EMPTY=-111,
    SESSION_EXPIRED=-112, INVALID_ACL=-114, AUTH_FAILED=-115, NOT_READ_ONLY=-119, NO_WATCHER=-121,
    RECONFIG_DISABLED=-123, AUTH_REQUIRED=-124, QUOTA_EXCEEDED=-125, THROTTLED=-127))
EventType = IntEnum("EventType", "CREATED DELETED DATA_CHANGED CHILDREN_CHANGED")

EPHEMERAL, SEQUENTIAL = 1, 2
OPEN_ACL = ((31, "world", "anyone"),)

Stat = namedtuple("Stat", "czxid mzxid ctime mtime version cversion aversion ephemeral_owner "
                          "data_length num_children pzxid")
Event = namedtuple("Event", "type path")
Request = namedtuple("Request", "op body")


def int32(value):
    return struct.pack(">i", value)


def int64(value):
    return struct.pack(">q", value)


def buffer(value):
    """Bytes, text or None."""
    if value is None:
        return int32(-1)
    data = value.encode() if isinstance(value, str) else value
    return int32(len(data)) + data


def vector(items, encode=buffer):
    return int32(-1) if items is None else int32(len(items)) + b"".join(map(encode, items))


def acl_list(acl):
    return vector(acl, lambda entry: int32(entry[0]) + buffer(entry[1]) + buffer(entry[2]))


def create(path, data=b"", flags=0, acl=OPEN_ACL, op=Op.CREATE, ttl=None):
    body = buffer(path) + buffer(data) + acl_list(acl) + int32(flags)
    return Request(op, body) if ttl is None else Request(Op.CREATE_TTL, body + int64(ttl))


def delete(path, version=-1):
    return Request(Op.DELETE, buffer(path) + int32(version))


def check(path, version=-1):
    return Request(Op.CHECK, buffer(path) + int32(version))


def set_data(path, data, version=-1):
    return Request(Op.SET_DATA, buffer(path) + buffer(data) + int32(version))


def set_acl(path, acl, version=-1):
    return Request(Op.SET_ACL, buffer(path) + acl_list(acl) + int32(version))


def exists(path, watch=False):
    return Request(Op.EXISTS, buffer(path) + bytes([watch]))


def get_data(path, watch=False):
    return Request(Op.GET_DATA, buffer(path) + bytes([watch]))


def get_children(path, watch=False, op=Op.GET_CHILDREN):
    return Request(op, buffer(path) + bytes([watch]))


def get_acl(path):
    return Request(Op.GET_ACL, buffer(path))


def sync(path="/"):
    return Request(Op.SYNC, buffer(path))


def ping():
    return Request(Op.PING, b"")


def auth(scheme, credential):
    return Request(Op.AUTH, int32(0) + buffer(scheme) + buffer(credential))


def add_watch(path, recursive=False):
    return Request(Op.ADD_WATCH, buffer(path) + int32(recursive))


def set_watches(zxid, data=(), exist=(), child=()):
    return Request(Op.SET_WATCHES, int64(zxid) + vector(data) + vector(exist) + vector(child))


def multi(*parts, op=Op.MULTI):
    body = b"".join(struct.pack(">i?i", part.op, False, -1) + part.body for part in parts)
    return Request(op, body + struct.pack(">i?i", -1, True, -1))


class Reader:
    def __init__(self, data):
        self._data = data
        self._offset = 0

    @property
    def remaining(self):
        return len(self._data) - self._offset

    def unpack(self, layout):
        values = struct.unpack_from(layout, self._data, self._offset)
        self._offset += struct.calcsize(layout)
        return values

    def int32(self):
        return self.unpack(">i")[0]

    def buffer(self):
        size = self.int32()
        return None if size < 0 else self.unpack(f"{size}s")[0]

    def string(self):
        data = self.buffer()
        return None if data is None else data.decode()

    def vector(self, item):
        return [item() for _ in range(self.int32())]

    def names(self):
        """Sorted, since the protocol promises no order."""
        return sorted(self.vector(self.string))

    def stat(self):
        return Stat(*self.unpack(">qqqqiiiqiiq"))

    def results(self):
        """A multi's parts as (type, value); a failed part is (-1, its error)."""
        parts = []
        while not (header := self.unpack(">i?i"))[1]:
            parts.append((header[0], self.int32() if header[0] == -1 else self.body(header[0])))
        return parts

    def body(self, op):
        """The body of a successful reply to `op`."""
        match op:
            case Op.CREATE | Op.SYNC:
                return self.string()
            case Op.CREATE2 | Op.CREATE_CONTAINER | Op.CREATE_TTL:
                return self.string(), self.stat()
            case Op.EXISTS | Op.SET_DATA | Op.SET_ACL:
                return self.stat()
            case Op.GET_DATA | Op.RECONFIG:
                return self.buffer(), self.stat()
            case Op.GET_ACL:
                acl = self.vector(lambda: (self.int32(), self.string(), self.string()))
                return acl, self.stat()
            case Op.GET_CHILDREN | Op.GET_EPHEMERALS:
                return self.names()
            case Op.GET_CHILDREN2:
                return self.names(), self.stat()
            case Op.MULTI | Op.MULTI_READ:
                return self.results()
            case Op.GET_ALL_CHILDREN_NUMBER | Op.ADD_WATCH:
                return self.int32()
            case Op.WHO_AM_I:
                return sorted(self.vector(lambda: (self.string(), self.string())))
            case Op.SASL:
                return self.buffer()
        return None
