"""Reading and comparing the members' whole trees."""

from . import records


def read_tree(member, root="/"):
    """{path: (data, Stat, ACL)} after a sync. Nothing else may be writing."""
    client = member.wire()
    client.ok(records.sync())
    tree = {}
    level = [root]
    while level:
        values = client.all_ok(map(records.get_data, level))
        acls = client.all_ok(map(records.get_acl, level))
        tree.update({path: (*value, acl) for path, value, (acl, _) in zip(level, values, acls)})
        parents = [path for path in level if tree[path][1].num_children]
        listings = client.all_ok(map(records.get_children, parents))
        level = [f"{parent.rstrip('/')}/{name}"
                 for parent, names in zip(parents, listings) for name in names]
    client.close_session()
    return tree


def assert_same_tree(actual, expected, what="the tree"):
    # Left to itself, pytest takes minutes to show how two large dicts differ.
    paths = sorted(p for p in actual.keys() | expected.keys() if actual.get(p) != expected.get(p))
    assert not paths, (f"{what} differs at {len(paths)} paths; {paths[0]} is "
                       f"{actual.get(paths[0])!r:.400}, not {expected.get(paths[0])!r:.400}")


def agreed_tree(members, root="/"):
    """The tree, which all these members must hold alike."""
    first, *others = (member.wait_serving() for member in members)
    tree = read_tree(first, root)
    for member in others:
        assert_same_tree(read_tree(member, root), tree, f"the tree of {member}")
    return tree
