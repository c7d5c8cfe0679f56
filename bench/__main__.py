"""Times Plait beside its peers, and compares their answers. A ratio above 1 is in Plait's favour."""

import argparse
import platform
import re
import sys
from pathlib import Path

from bench import ours, peers, suites
from bench.harness import modules_in


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return name[1] if name else platform.machine()


def main() -> int:
    all_suites = modules_in(suites)
    listing = "\n".join("\n  ".join([f"{name}:", *suite.ROWS]) for name, suite in all_suites.items())
    parser = argparse.ArgumentParser(
        "./x bench", description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="suites, or parts of the names of rows (default: all)")
    parser.add_argument("--threads", type=int, action="append", help="may be repeated (default: 1 and 2)")
    args = parser.parse_args()

    def matches(name: str, suite: str, row: str) -> bool:
        return name == suite or name in row

    rows = [(suite, row) for suite in all_suites for row in all_suites[suite].ROWS]
    for name in args.names:
        if not any(matches(name, *row) for row in rows):
            parser.error(f"no suite or row matches {name!r}; --help lists them")
    chosen = [row for row in rows if any(matches(name, *row) for name in args.names or [""])]

    print(processor())
    for engine in [ours, *modules_in(peers).values()]:
        print(engine.NAME, engine.version())
    agreed = True
    for name, suite in all_suites.items():
        if labels := [row for owner, row in chosen if owner == name]:
            for threads in args.threads or [1, 2]:
                agreed &= suite.run(labels, threads)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
