"""Sparse systems from simulations, from SciPy's matrix to x, against the best peer for each."""

import math
import subprocess
from collections.abc import Callable
from dataclasses import dataclass

from bench import ours, peers
from bench.harness import Table
from bench.simulations import cache, contenders
from bench.simulations.contenders import AUTO, DIRECT, ON_RANKS, PEERS, WITH_POINTS
from bench.simulations.trial import Contender, Outcome, Timing, Trial

TOLERANCE = 1e-5
"""For each field of x. A peer that misses it does not count."""
WARM_UP_SCALE = 0.1

STEPPED = ["heat"]
SINGLE = [system for system in PEERS if system not in STEPPED]
REGULAR = [system for system in SINGLE if system != "neumann"]


@dataclass(frozen=True)
class Contest:
    title: str
    ours: Contender
    """If it is direct, so must its peers be."""
    systems: list[str]
    timing: Callable[[Outcome], Timing | None] = lambda outcome: outcome.solve
    weighs: bool = False
    """Whether a table of memory follows, against the same peers."""
    peers: Callable[[str], list[Contender]] = PEERS.__getitem__


CONTESTS = {
    "solve": Contest("solve with defaults (s)", AUTO, SINGLE),
    "direct": Contest("direct solve (s)", DIRECT, REGULAR, weighs=True),
    "refactor": Contest("refactorise and solve (s)", DIRECT, REGULAR, lambda outcome: outcome.refactor),
    "steps": Contest("100 time steps (s)", AUTO, STEPPED),
    "solid": Contest(
        "a solid with its coordinates (s)",
        WITH_POINTS,
        ["cantilever", "laminate", "beam-p2"],
        peers=lambda _: [contenders.GAMG],
    ),
    "saddle": Contest("a saddle point (s)", AUTO, ["stokes-3d"], peers=lambda _: contenders.FIELD_SPLITS),
    "ranked": Contest(
        "multigrid CG with a rank for each thread (s)",
        ON_RANKS,
        ["p1-2d", "p2-2d", "jumps", "p1-3d", "p2-3d"],
        peers=lambda system: [contenders.BOOMER_3D if "3d" in system else contenders.BOOMER_2D],
    ),
}
ROWS = [f"{name}-{system}" for name, contest in CONTESTS.items() for system in contest.systems]


@dataclass(frozen=True)
class Entry:
    name: str
    seconds: float
    error: float
    mebibytes: float

    @property
    def is_right(self) -> bool:
        return self.error <= TOLERANCE

    def __str__(self) -> str:
        return (
            f"{self.name} {self.seconds:.3f}"
            if self.is_right
            else f"{self.name} is wrong by {self.error:.0e}"
        )


class _Run:
    """One trial of a solver on a system serves every table."""

    def __init__(self, rows: list[str], threads: int, scale: float) -> None:
        self._rows, self._threads, self._scale = rows, threads, scale
        self._outcomes: dict[tuple[str, str], Outcome | None] = {}

    def _outcome(self, contender: Contender, system: str) -> Outcome | None:
        key = repr(contender), system
        if key not in self._outcomes:
            files = cache.file_of(system, self._scale), cache.file_of(system, WARM_UP_SCALE)
            refactors = contender.is_direct and f"refactor-{system}" in self._rows
            try:
                self._outcomes[key] = Trial(contender, *files, self._threads, refactors).run()
            except subprocess.CalledProcessError:
                print(f"FAILED: {contender.name} on {system}")
                self._outcomes[key] = None
        return self._outcomes[key]

    def _entry(self, contest: Contest, contender: Contender, system: str) -> Entry:
        outcome = self._outcome(contender, system)
        if outcome is None or (timing := contest.timing(outcome)) is None:
            return Entry(contender.name, math.inf, math.inf, math.inf)
        # A small system may fit in the pages that the process has already.
        return Entry(contender.name, timing.seconds, timing.error, max(outcome.peak_bytes, 1) / 2**20)

    def _rivals(self, contest: Contest, system: str) -> list[Entry]:
        """The best comes first."""
        present = {peer.__name__ for peer in peers.survey()[0]}
        fitting = [peer for peer in contest.peers(system) if peer.is_direct or not contest.ours.is_direct]
        entries = [self._entry(contest, peer, system) for peer in fitting if peer.module in present]
        return sorted(entries, key=lambda entry: (not entry.is_right, entry.seconds))

    def hold(self, name: str, contest: Contest) -> bool:
        chosen = {row: system for system in contest.systems if (row := f"{name}-{system}") in self._rows}
        if not chosen:
            return True
        table, finished, pairs = Table(contest.title, self._threads, [ours.NAME, "best peer"]), True, {}
        for row, system in chosen.items():
            rivals = self._rivals(contest, system)
            if not (rivals and rivals[0].is_right):
                print(f"skipped {row}: no peer solves it")
                continue
            entry = self._entry(contest, contest.ours, system)
            if math.isinf(entry.seconds):
                finished = False
                continue
            note = ", ".join(map(str, rivals))
            table.record(row, [entry.seconds, rivals[0].seconds], entry.error, TOLERANCE, note)
            pairs[row] = entry, rivals[0]
        table.summarize()
        if contest.weighs:
            self._weigh(pairs)
        return finished and table.agreed

    def _weigh(self, pairs: dict[str, tuple[Entry, Entry]]) -> None:
        table = Table("direct solve's peak (MiB)", self._threads, [ours.NAME, "quickest peer"])
        for row, (entry, rival) in pairs.items():
            table.record(row, [entry.mebibytes, rival.mebibytes], entry.error, TOLERANCE, rival.name)
        table.summarize()


def run(rows: list[str], threads: int, scale: float = 1) -> bool:
    """The scale multiplies the cells along each side of a mesh."""
    current = _Run(rows, threads, scale)
    verdicts = [current.hold(name, contest) for name, contest in CONTESTS.items()]
    return all(verdicts)
