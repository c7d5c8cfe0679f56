"""Times Plait beside its peers, and compares their answers. A ratio above 1 is in Plait's favour."""

import argparse
import platform
import re
import sys
import time
import traceback
from pathlib import Path
from types import ModuleType

from bench import chart, ours, peers, results, suites
from bench.harness import modules_in

OUT = Path(__file__).parents[1] / "build" / "bench"


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return name[1] if name else platform.machine()


def run_suite(name: str, suite: ModuleType, rows: list[str], thread_counts: list[int]) -> bool:
    """Whether the answers agreed. A suite that fails does not take the others with it."""
    start = time.perf_counter()
    try:
        verdicts = [suite.run(rows, threads) for threads in thread_counts]
    except Exception:
        traceback.print_exc()
        print(f"FAILED: the suite {name}")
        return False
    print(f"({name} took {time.perf_counter() - start:.0f} s)")
    return all(verdicts)


def main() -> int:
    all_suites = modules_in(suites)
    listing = "\n".join("\n  ".join([f"{name}:", *suite.ROWS]) for name, suite in all_suites.items())
    parser = argparse.ArgumentParser(
        "./x bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="suites, or parts of the names of rows (default: all)")
    parser.add_argument("--threads", type=int, action="append", help="may be repeated (default: 1 and 2)")
    parser.add_argument(
        "--out", type=Path, default=OUT, help="where results.md, .json and .svg go (default: build/bench)"
    )
    args = parser.parse_args()

    def matches(name: str, suite: str, row: str) -> bool:
        return name == suite or name in row

    rows = [(suite, row) for suite in all_suites for row in all_suites[suite].ROWS]
    for name in args.names:
        if not any(matches(name, *row) for row in rows):
            parser.error(f"no suite or row matches {name!r}; --help lists them")
    chosen = [row for row in rows if any(matches(name, *row) for name in args.names or [""])]

    results.CURRENT.folder = args.out
    results.CURRENT.setting = [processor(), f"{ours.NAME} {ours.version()}", *peers.survey()[1]]
    print("\n".join(results.CURRENT.setting))
    agreed = True
    for name, suite in all_suites.items():
        if labels := [row for owner, row in chosen if owner == name]:
            agreed &= run_suite(name, suite, labels, args.threads or [1, 2])
    if results.JOBS in results.CURRENT.tables():
        (args.out / "results.svg").write_text(chart.draw(results.CURRENT))
    if results.CURRENT.rows:
        print(f"\nThe results are in {args.out}")
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
