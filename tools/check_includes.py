"""Checks that each C++ file includes only what its room may. Run it from the top of the checkout.

usage: check_includes.py FILE...
"""

import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

BACKENDS = ["src/backends/reference", "src/backends/cpu", "src/backends/gpu", "src/backends/model"]
LIBRARIES = ["src/nn", "src/sparse", "src/bp"]

# A room may include itself, the rooms listed here, and all that those may.
ROOMS = {
    "src/base": [],
    "src/cache": ["src/base"],
    "src/ranks": ["src/base"],
    "src/factors": ["src/base"],
    "src/formats": ["src/factors"],
    "src/ir": ["src/base"],
    "src/codelets": ["src/ir", "src/cache"],
    "src/ops": ["src/ir", "src/factors"],
    "src/passes": ["src/ops"],
    "src/kernels": ["src/ops"],
    "src/runtime": ["src/passes"],
    "src/backends/reference": ["src/runtime", "src/codelets"],
    "src/backends/cpu": ["src/runtime", "src/codelets", "src/kernels"],
    "src/backends/gpu": ["src/backends/cpu"],
    "src/backends/model": ["src/backends/cpu"],
    "src/devices": BACKENDS,
    "src/graph": ["src/devices", "src/ranks"],
    **{library: ["src/graph", "src/formats"] for library in LIBRARIES},
    "src/cluster": ["src/sparse", "src/bp"],
    "src/report": LIBRARIES,
    "cli": ["src/formats"],
    "python": ["src/formats"],
    "compat/poplar": [],
    "examples": [],
    "bench": [],
    "tests/compatibility": [],
    "tests/install": [],
}
NEVER_A_BACKEND = [*LIBRARIES, "src/cluster", "src/report"]
# Single headers that a room may include from one that is closed to it.
EXCEPTIONS = {
    *(("python", Path("src/graph", name)) for name in ["multiplier.hpp", "tracing.hpp"]),
    ("python", Path("src/bp/factor_graph.hpp")),
    ("python", Path("src/devices/sharing.hpp")),
    ("python", Path("src/runtime/resident.hpp")),
    ("cli", Path("src/bp/pruning.hpp")),
    *(("cli", Path("src/report", name)) for name in ["html.hpp", "measure.hpp", "text.hpp"]),
    *(
        (door, Path("src", library, "options.hpp"))
        for door in ["cli", "python"]
        for library in ["sparse", "bp", "bp/ldpc", "cluster"]
    ),
}

# A public header belongs to the room that implements it. Rooms outside src may include any of them.
PUBLIC = Path("include/plait")
PUBLIC_HEADERS = {
    "src/base": [
        "array.hpp",
        "dtype.hpp",
        "error.hpp",
        "export.hpp",
        "options.hpp",
        "tiles.hpp",
        "vertex.hpp",
    ],
    "src/codelets": ["codelet_archive.hpp", "codelets.hpp"],
    "src/ir": [
        "experimental/fields.hpp",
        "experimental/ir.hpp",
        "experimental/layout.hpp",
        "experimental/lists.hpp",
        "experimental/op.hpp",
    ],
    "src/devices": ["devices.hpp"],
    "src/graph": [
        "engine.hpp",
        "graph.hpp",
        "ops.hpp",
        "plait.hpp",
        "program.hpp",
        "script.hpp",
        "experimental/compile.hpp",
    ],
    "src/nn": ["nn.hpp"],
    "src/sparse": ["sparse.hpp"],
    "src/bp": ["bp.hpp", "decoder.hpp"],
    "src/cluster": ["cluster.hpp"],
    "src/report": ["html.hpp", "profile.hpp"],
}

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
STANDARD_HEADER = re.compile(r"[a-z_]+")


def room_of(file: Path) -> str | None:
    for room, headers in PUBLIC_HEADERS.items():
        if any(file == PUBLIC / header for header in headers):
            return room
    return next((room for room in ROOMS if file.is_relative_to(room)), None)


@functools.cache
def rooms_open_to(room: str) -> frozenset[str]:
    rooms = frozenset([room]).union(*map(rooms_open_to, ROOMS[room]))
    return rooms.difference(BACKENDS) if room in NEVER_A_BACKEND else rooms


def may_include(room: str, header: Path) -> bool:
    if header.is_relative_to(PUBLIC) and not room.startswith("src/"):
        return True
    return room_of(header) in rooms_open_to(room) or (room, header) in EXCEPTIONS


@functools.cache
def includes(file: Path) -> list[tuple[int, str, Path | None]]:
    """The line, the name and, if it is the project's, the file of each #include."""
    found = []
    for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), start=1):
        if match := INCLUDE.match(line):
            folders = [file.parent, Path("include"), Path("src"), Path()]
            candidates = (Path(os.path.normpath(folder / match[1])) for folder in folders)
            found.append((number, match[1], next(filter(Path.is_file, candidates), None)))
    return found


def reachable(header: Path) -> list[Path]:
    """The header, then all of the project's files that it brings in."""
    files = [header]
    for file in files:
        files.extend(found for _, _, found in includes(file) if found and found not in files)
    return files


def faults(file: Path) -> Iterator[str]:
    room = room_of(file)
    if room is None:
        if not file.is_relative_to("tests"):
            yield f"{file}: belongs to no room; add it to the tables in tools/check_includes.py"
        return
    for line, name, header in includes(file):
        is_public = header.is_relative_to(PUBLIC) if header else STANDARD_HEADER.fullmatch(name)
        if file.is_relative_to(PUBLIC) and not is_public:
            yield f"{file}:{line}: a public header may include only public and standard headers, not {name}"
        elif header and (barred := [found for found in reachable(header) if not may_include(room, found)]):
            route = "" if barred[0] == header else f", which {header} brings in"
            yield f"{file}:{line}: {room} may not include {barred[0]}{route}"


if __name__ == "__main__":
    messages = [message for name in sys.argv[1:] for message in faults(Path(name))]
    sys.exit("\n".join(messages) or 0)
