"""What clients saw during a run of faults, and the checks that it must pass."""

from collections import Counter, namedtuple

# Each append is one multi that adds a sequential node and bumps a counter, so the final log is
# the true order, and linearizability needs no search. `place` is None if no answer came.
Append = namedtuple("Append", "began ended token place")
# A sync and then a read of that counter.
Count = namedtuple("Count", "began ended count")
# Under a lock, with nothing else to guard it, a holder read a number and wrote the next.
Turn = namedtuple("Turn", "fence read acknowledged")


def check_log(appends, counts, log):
    """`log` is the final list of tokens."""
    assert [token for token, n in Counter(log).items() if n > 1] == [], "a write was doubled"
    assert set(log) <= {append.token for append in appends}, "a write came from nowhere"
    places = {token: place for place, token in enumerate(log)}
    for append in appends:
        assert append.place in (None, places.get(append.token, "lost")), f"lost or moved: {append}"

    # Odd ranks are writes, and even ranks the states between them.
    ranked = [(2 * count.count, count.began, count.ended) for count in counts]
    ranked += [(2 * places[append.token] + 1, append.began,
                float("inf") if append.place is None else append.ended)
               for append in appends if append.token in places]
    latest_beginning = float("-inf")
    for rank, began, ended in sorted(ranked):
        assert rank <= 2 * len(log), "a read saw a write that was later lost"
        assert ended >= latest_beginning, f"rank {rank} ended before an earlier one began"
        latest_beginning = max(latest_beginning, began)


def check_turns(turns, final):
    """`final` is the number at the end."""
    assert len({turn.fence for turn in turns}) == len(turns), "two holders had one fence"
    least = 0
    for turn in sorted(turns):
        if turn.acknowledged:
            assert turn.read >= least, f"two holders at once: {turn}"
            least = turn.read + 1
    assert least <= final <= len(turns), "the number lost or gained a turn"
