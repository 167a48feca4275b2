"""Waiting for a condition, never for a length of time."""

import time

# Generous, since only a failing test waits this long.
DEADLINE = 60.0


def wait_until(condition, what=None, timeout=DEADLINE, interval=0.02):
    """Polls `condition` and returns its first true value; `what` words the failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s for {what or condition}")
        time.sleep(interval)
        interval = min(interval * 1.2, max(interval, 0.2))
    return value
