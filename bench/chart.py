"""Draws each job's ratio to its best peer: `python -m bench.chart RESULTS.json docs/performance.svg`."""

import argparse
import math
from collections.abc import Iterator
from html import escape
from pathlib import Path

from bench.results import JOBS, Results, Row

WIDTH, LEFT, RIGHT, TOP, LINE = 860, 170, 740, 62, 20
LEAST, MOST = 0.5, 16
"""The axis is logarithmic. A bar that would leave it is cut, and keeps its figure."""

# The chart has its own ground, since a page's theme need not be the one that the browser reports.
STYLE = """
text { font: 12px sans-serif; fill: #1f2328 } .title { font-weight: bold }
.ground { fill: #fff } .grid { stroke: #d0d7de } .level { stroke: #1f2328 }
.win { fill: #1f77b4 } .loss { fill: #d95f02 } .later { opacity: 0.55 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .ground { fill: #0d1117 } .grid { stroke: #30363d } .level { stroke: #e6edf3 }
  .win { fill: #58a6ff } .loss { fill: #f0883e }
}
"""


def position(ratio: float) -> float:
    share = math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)
    return round(LEFT + share * (RIGHT - LEFT), 1)


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(content)}</text>'


def bars(label: str, rows: list[Row], y: float) -> Iterator[str]:
    """One for each count of threads."""
    yield text(LEFT - 10, y + 12, label, 'text-anchor="end"')
    height = (LINE - 3) / len(rows)
    for i, row in enumerate(rows):
        start, end = sorted([position(1), position(row.ratio())])
        kind = ("win" if row.ratio() >= 1 else "loss") + " later" * (i > 0)
        yield (
            f'<rect class="{kind}" x="{start}" y="{y + 1 + i * height:.1f}" '
            f'width="{end - start:.1f}" height="{height:.1f}"/>'
        )
    reach = position(max(1, *(row.ratio() for row in rows)))
    yield text(reach + 6, y + 12, " / ".join(f"{row.ratio():.2f}" for row in rows))


def draw(results: Results) -> str:
    jobs = results.tables()[JOBS]
    marks = [mark for i, job in enumerate(jobs.items()) for mark in bars(*job, TOP + i * LINE)]
    y = TOP + len(jobs) * LINE
    threads = " / ".join(map(str, dict.fromkeys(row.threads for rows in jobs.values() for row in rows)))
    caption = f"Whole jobs: the best peer's time over Plait's, on {threads} threads. Above 1 is a win."
    frame = ['<rect class="ground" width="100%" height="100%"/>', text(10, 22, caption, 'class="title"')]
    for power in range(round(math.log2(MOST / LEAST)) + 1):
        ratio = LEAST * 2**power
        x, kind = position(ratio), "level" if ratio == 1 else "grid"
        frame.append(f'<line class="{kind}" x1="{x}" y1="{TOP - 4}" x2="{x}" y2="{y + 4}"/>')
        frame.append(text(x, TOP - 10, f"{ratio:g}x", 'text-anchor="middle"'))
    size = f'width="{WIDTH}" height="{y + 14}" viewBox="0 0 {WIDTH} {y + 14}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"><title>{escape(caption)}</title>'
    return "\n".join([start, f"<style>{STYLE}</style>", *frame, *marks, "</svg>\n"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    args = parser.parse_args()
    args.chart.write_text(draw(Results.read(args.results)))
