"""Data directories that earlier builds wrote, never made anew: every build must open them."""

import json
import tarfile
from pathlib import Path

from harness.trees import assert_same_tree, read_tree

FIXTURES = Path(__file__).parent.parent / "fixtures"


def plain_tree(member):
    return {path: [None if data is None else data.decode(), list(stat), [list(a) for a in acl]]
            for path, (data, stat, acl) in read_tree(member).items()}


def test_a_directory_of_format_1_opens(make_ensemble):
    """Its snapshots and the log after them each hold every kind of node. A session is open."""
    expected = json.loads((FIXTURES / "format-1.json").read_text())
    member = make_ensemble(1, {"extendedTypesEnabled": "true"}, start=False)[1]
    with tarfile.open(FIXTURES / "format-1.tar.gz") as archive:
        archive.extractall(member.data_dir)
    assert_same_tree(plain_tree(member.start().wait_serving()), expected["tree"])

    owner = member.wire(session_id=expected["session"],
                        password=bytes.fromhex(expected["password"]))
    owner.close_session()
    member.kill()
    ephemerals = {"/in-snapshot/ephemeral", "/in-log/ephemeral"}
    assert expected["tree"].keys() - read_tree(member.start().wait_serving()).keys() == ephemerals
