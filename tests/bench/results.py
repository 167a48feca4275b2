"""Results as a Markdown table and as a chart."""

import html
import math
import os
import platform
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from harness import QUORUMD, ZOOKEEPER
from rows import Figure


@dataclass
class Result:
    figure: Figure
    members: int
    values: dict[str, float | None] = field(default_factory=dict)  # None: the run failed.

    @property
    def ratio(self) -> float | None:
        ours, theirs = self.values.get(QUORUMD), self.values.get(ZOOKEEPER)
        if self.figure.within or not ours or not theirs:
            return None
        return self.figure.advantage(ours, theirs)

    @property
    def met(self) -> bool | None:
        """None if there is nothing to judge by."""
        if None in self.values.values():
            return False
        if self.figure.within and (ours := self.values.get(QUORUMD)) is not None:
            return self.figure.within[0] <= ours <= self.figure.within[1]
        if len(self.values) < 2:
            return None
        return self.ratio is not None and self.ratio >= self.figure.target

    def shown(self, product: str) -> str:
        if product not in self.values:
            return ""
        if (value := self.values[product]) is None:
            return "failed"
        number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{number} {self.figure.unit}".strip()


def table(results: list[Result]) -> str:
    lines = ["| Work | Members | ZooKeeper | QuorumFS | Ratio | Target | Met |",
             "|---|--:|--:|--:|--:|--:|---|"]
    for result in results:
        figure = result.figure
        bounds = " to ".join(f"{bound:g}" for bound in sorted(set(figure.within or ())))
        cells = [figure.title, str(result.members), result.shown(ZOOKEEPER), result.shown(QUORUMD),
                 f"{result.ratio:.1f}x" if result.ratio else "",
                 f"{bounds} {figure.unit}".strip() if bounds else f"{figure.target:g}x",
                 {True: "yes", False: "NO", None: ""}[result.met]]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def hardware(data_dir: Path) -> str:
    def output(*command: str) -> str:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    file_system = output("findmnt", "-no", "FSTYPE", "-T", str(data_dir)).split()[-1]
    version = output("dpkg-query", "-Wf", "${Version}", "zookeeper")
    return (f"{len(os.sched_getaffinity(0))} cores of {(models or [platform.machine()])[0]}, "
            f"shared by servers and load; {gib:.0f} GiB; {file_system}; "
            f"Linux {platform.release()}; ZooKeeper {version} on "
            f"{output('java', '--version').splitlines()[0]}.")


def chart(results: list[Result]) -> str:
    """A bar for each ratio on a logarithmic scale, with a mark at its target."""
    bars = [(result, ratio) for result in results if (ratio := result.ratio)]
    left, span, top, step = 390, 440, 50, 22
    low = min(0.5, *(ratio for _, ratio in bars))
    high = 1.1 * max(max(ratio, result.figure.target, 2) for result, ratio in bars)
    bottom = top + step * len(bars)

    def x(ratio: float) -> float:
        return round(left + span * math.log(ratio / low) / math.log(high / low), 1)

    def text(at: float, y: float, anchor: str, words: str) -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    def line(at: float, y1: float, y2: float, colour: str) -> str:
        return f'<line x1="{at}" x2="{at}" y1="{y1}" y2="{y2}" stroke="{colour}"/>'

    parts = ['<rect width="100%" height="100%" fill="white"/>',
             text(left + span / 2, 20, "middle",
                  "Times better than ZooKeeper (black mark: the target)")]
    for tick in (1, 2, 5, 10, 20, 50, 100, 200, 500):
        if tick <= high:
            parts += [line(x(tick), top - 4, bottom, "#ddd"),
                      text(x(tick), top - 8, "middle", f"{tick}x")]
    for index, (result, ratio) in enumerate(bars):
        y = top + step * index
        start, end = sorted((x(1), x(ratio)))
        members = f"{result.members} member{'s' if result.members > 1 else ''}"
        parts += [text(left - 8, y + 14, "end", f"{result.figure.title} ({members})"),
                  f'<rect x="{start}" y="{y + 3}" width="{end - start:.1f}" height="14" '
                  f'fill="{"#2b7bba" if result.met else "#e08a2e"}"/>',
                  line(x(result.figure.target), y, y + 20, "black"),
                  text(left + span + 50, y + 14, "end", f"{ratio:.1f}x")]
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + span + 60}" '
                      f'height="{bottom + 10}" font-family="sans-serif" font-size="12">',
                      *parts, "</svg>\n"])
