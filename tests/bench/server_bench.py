"""Measures quorumd and Debian's ZooKeeper side by side, and fails if a target is missed."""

import argparse
import dataclasses
import signal
import sys
import time
from pathlib import Path

from harness import QUORUMD, ROOT, ZOOKEEPER
from results import Result, chart, hardware, table
from rig import SMOKE, LoadFailed, Pace, Rig, rig_for
from rows import ALL, GROUPS, Row


def parse_arguments() -> argparse.Namespace:
    names = ", ".join(dict.fromkeys(row.name for row in ALL))
    parser = argparse.ArgumentParser(
        prog="./run bench", description=__doc__,
        epilog=f"Groups: {', '.join(GROUPS)}. Rows: {names}. `./run bench mount` times the mount.")
    parser.add_argument("what", nargs="*", default=["basic"], help="groups or rows; default: basic")
    parser.add_argument("--members", type=int, help="only the rows with this many members")
    parser.add_argument("--ours-only", dest="products", action="store_const", const=[QUORUMD],
                        default=[QUORUMD, ZOOKEEPER], help="leave ZooKeeper out")
    parser.add_argument("--zookeeper-only", dest="products", action="store_const",
                        const=[ZOOKEEPER], help="leave quorumd out")
    parser.add_argument("--seconds", type=float, help=f"of each timed row; default {Pace.seconds}")
    parser.add_argument("--smoke", action="store_true",
                        help="check that the rows run: small, short, cold, and no targets")
    parser.add_argument("--data", type=Path, default=ROOT / "build",
                        help="a directory on the disk to measure; default: build")
    parser.add_argument("--chart", type=Path, default=ROOT / "build/bench.svg",
                        help="where the chart goes; default: build/bench.svg")
    arguments = parser.parse_args()
    arguments.rows = []
    for word in arguments.what:
        if not (rows := GROUPS.get(word) or [row for row in ALL if row.name == word]):
            parser.error(f"there is no group or row '{word}'. {parser.epilog}")
        arguments.rows += [row for row in rows if row not in arguments.rows
                           and arguments.members in (None, row.setup.members)]
    if not arguments.rows:
        parser.error(f"none of those rows has {arguments.members} members")
    return arguments


def measure(rig: Rig, row: Row, results: list[Result]) -> None:
    begun = time.monotonic()
    for result, value in zip(results, row.measure(rig), strict=True):
        result.values[rig.product] = value
        print(f"{rig.product} x{result.members}: {result.figure.title}: {result.shown(rig.product)}"
              f" [{time.monotonic() - begun:.0f} s]", file=sys.stderr)


def measure_all(product: str, rows: list[Row], results: dict[Row, list[Result]], pace: Pace,
                data: Path) -> None:
    """The rows share one setup. After a failure, the rest get new servers."""
    pending = [row for row in rows if product == QUORUMD or not row.ours_only]
    while pending:
        row = pending[0]
        try:
            with rig_for(product, row.setup, pace, data) as rig:
                while pending:
                    row = pending[0]
                    measure(rig, row, results[row])
                    pending.remove(row)
        except (LoadFailed, AssertionError, OSError) as failure:
            print(f"{product}: {row.name} failed: {failure}", file=sys.stderr)
            pending = pending[1:]
            for result in results[row]:
                result.values[product] = None


def main() -> int:
    arguments = parse_arguments()
    pace = SMOKE if arguments.smoke else Pace()
    pace = dataclasses.replace(pace, seconds=arguments.seconds or pace.seconds)
    by_row = {row: [Result(figure, row.setup.members) for figure in row.figures]
              for row in arguments.rows}
    for setup in dict.fromkeys(row.setup for row in by_row):
        for product in arguments.products:
            measure_all(product, [row for row in by_row if row.setup == setup], by_row, pace,
                        arguments.data)

    results = [result for results in by_row.values() for result in results]
    print(f"{table(results)}\n\n{hardware(arguments.data)}")
    if any(result.ratio for result in results):
        arguments.chart.write_text(chart(results))
        print(f"The chart is in {arguments.chart}", file=sys.stderr)
    if arguments.smoke:
        return any(None in result.values.values() for result in results)
    return any(result.met is False for result in results)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
