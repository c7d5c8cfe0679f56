"""The rows of a run, kept as JSON for the chart and as Markdown for docs/performance.md."""

import json
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TypeVar

Key = TypeVar("Key")

JOBS = "whole jobs (s)"
"""The title of the headline table."""


@dataclass(frozen=True)
class Row:
    table: str
    label: str
    threads: int
    cost: float
    """Plait's, in the unit that the table names."""
    peers: dict[str, float]
    """Their costs."""
    difference: float
    note: str = ""
    peaks: list[float] = field(default_factory=list)
    """The peak resident memory in MiB, of Plait and then each peer, if it was taken."""

    def ratio(self, peer: str | None = None) -> float:
        """A peer's cost over Plait's; by default, that of the best."""
        return (self.peers[peer] if peer else min(self.peers.values())) / self.cost


@dataclass
class Results:
    """If it has a folder, the files there are written again after each row, so a run may be cut short."""

    folder: Path | None = None
    setting: list[str] = field(default_factory=list)
    """The processor, and each engine's version."""
    rows: list[Row] = field(default_factory=list)

    @staticmethod
    def read(file: Path) -> "Results":
        content = json.loads(file.read_text())
        return Results(None, content["setting"], [Row(**row) for row in content["rows"]])

    def add(self, row: Row) -> None:
        self.rows.append(row)
        if self.folder:
            self.folder.mkdir(parents=True, exist_ok=True)
            content = {"setting": self.setting, "rows": [asdict(row) for row in self.rows]}
            (self.folder / "results.json").write_text(json.dumps(content, indent=1) + "\n")
            (self.folder / "results.md").write_text(self.markdown())

    def tables(self) -> dict[str, dict[str, list[Row]]]:
        """By table and label, the rows for each count of threads."""
        tables = _grouped(self.rows, lambda row: row.table)
        return {title: _grouped(rows, lambda row: row.label) for title, rows in tables.items()}

    def markdown(self) -> str:
        sections = ["\n".join(f"- {line}" for line in self.setting)]
        sections += [f"## {title}\n\n{_table(lines)}" for title, lines in self.tables().items()]
        return "\n\n".join(sections) + "\n"


CURRENT = Results()
"""Where each `harness.Table` puts its rows."""


def figure(cost: float) -> str:
    """To three digits, with no exponent."""
    return f"{cost:.0f}" if cost >= 100 else f"{cost:#.3g}".rstrip(".")


def _grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups: dict[Key, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _table(lines: dict[str, list[Row]]) -> str:
    """A cell holds a figure for each count of threads."""
    by_threads = _grouped((row for rows in lines.values() for row in rows), lambda row: row.threads)
    peers = list(dict.fromkeys(peer for rows in lines.values() for row in rows for peer in row.peers))
    rivals: list[str | None] = [*peers, None] if len(peers) > 1 else [*peers]

    def ratios(groups: Iterable[Sequence[Row]], peer: str | None) -> str:
        found = [[row.ratio(peer) for row in rows if peer in row.peers or not peer] for rows in groups]
        return " / ".join(f"{statistics.geometric_mean(values):.2f}x" if values else "-" for values in found)

    corner = f"{' / '.join(map(str, by_threads))} threads"
    remarks = ["speed-up", "peak MiB of each", "difference", ""]
    cells = [[corner, "Plait", *(peer or "the best peer" for peer in rivals), *remarks]]
    cells.append(["---"] * len(cells[0]))
    for label, rows in lines.items():
        costs = " / ".join(figure(row.cost) for row in rows)
        against = [ratios([[row] for row in rows], peer) for peer in rivals]
        speed_up = f"{rows[0].cost / rows[-1].cost:.2f}x" if len(rows) > 1 else ""
        difference = f"{max(row.difference for row in rows):.0e}"
        notes = " / ".join(dict.fromkeys(row.note for row in rows if row.note))
        by_engine = zip(*(row.peaks for row in rows), strict=True)
        peaks = " and ".join(f"{max(each):.0f}" for each in by_engine)
        cells.append([label, costs, *against, speed_up, peaks, difference, notes])
    if len(lines) > 2:
        means = [f"**{ratios(by_threads.values(), peer)}**" for peer in rivals]
        cells.append(["**geometric mean**", "", *means, *[""] * len(remarks)])
    used = [column for column in zip(*cells, strict=True) if any(column[2:])]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*used, strict=True))
