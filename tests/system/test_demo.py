"""`./run demo`, once it has built the programs."""

import subprocess
from pathlib import Path

from harness import DEADLINE, ROOT, wait_until
from harness.mount import is_mounted


def demo(*arguments, typed=""):
    return subprocess.run([ROOT / "tests/tools/demo", *arguments], input=typed, text=True,
                          capture_output=True, timeout=DEADLINE, check=False)


def test_the_demo_runs_a_command_and_cleans_up():
    result = demo("--", "sh", "-c", 'echo "$DEMO"; cat "$DEMO"/*.pid; echo oops >&2; exit 7')
    assert (result.returncode, result.stderr) == (7, "oops\n")
    directory, *pids = result.stdout.split()
    assert len(pids) == 4 and not Path(directory).exists() and not is_mounted(f"{directory}/mnt")
    wait_until(lambda: not any(Path("/proc", pid).exists() for pid in pids), "the daemons to end")


def test_the_suggestions_work_as_printed():
    suggestions = [line for line in demo().stdout.splitlines() if line.startswith("  ")]
    result = demo(typed="\n".join(["set -e", *suggestions, "cat app/greeting\n"]))
    assert (result.returncode, result.stderr) == (0, "")
    assert "\nhello\n" in result.stdout and result.stdout.endswith("\nstill here\n")
