"""Runs clang-tidy on C++ files, except those that have passed before with the very same inputs.

Files that the build compiles together are checked together, and then one at a time if that fails. A file that
the build does not compile, such as a header that nothing includes, is checked on its own.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Highway would otherwise present each kernel once per instruction set.
EXTRA_FLAGS = ["-DHWY_COMPILE_ONLY_STATIC", "-Wno-error"]
STANDALONE_COMMAND = ["c++", "-std=c++20", "-Iinclude", "-Isrc", "-Itests"]
STANDALONE_COMMAND += ["-Icompat/poplar/include", "-idirafter", "src/codelets/embedded"]
CUDA_HEADERS = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
STANDALONE_COMMAND += ["-isystem", str(CUDA_HEADERS)]
CUDA_USERS = Path("tests/gpu/cuda").resolve()
ONLY_FOR_GCC = re.compile(
    r"-Winvalid-pch|-fpch-preprocess|-f(no-)?align-jumps|-fno-reorder-blocks-and-partition"
)
SECONDS_TO_KEEP = 30 * 24 * 3600


@dataclass
class Unit:
    """A source file, as it would be compiled on its own."""

    source: Path
    batch: Path
    """The file that the build compiles it in, which may be itself."""
    flags: list[str]
    inputs: list[Path]
    """The source and all that it includes. Empty if it cannot even be preprocessed."""


def read_commands(build: Path) -> dict[Path, tuple[Path, list[str]]]:
    """The batch and the command for each source of a CMake build, less the closing `-o OBJECT -c SOURCE`."""
    commands = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        batch, words = Path(entry["file"]), shlex.split(entry["command"])
        for source in members_of(batch):
            commands[source.resolve()] = batch, without_precompiled_header(words[: words.index("-o")])
    return commands


def members_of(file: Path) -> list[Path]:
    """The sources in one of CMake's batches, or else the file itself."""
    if file.parent.name != "Unity":
        return [file]
    return [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]


def without_precompiled_header(command: list[str]) -> list[str]:
    """clang-tidy cannot read GCC's, and each file should include what it needs."""
    if "-include" in command:
        at = command.index("-include")
        command = command[:at] + command[at + 2 :]
    return [word for word in command if not ONLY_FOR_GCC.fullmatch(word)]


def scan(source: Path, batch: Path, command: list[str]) -> Unit:
    compiler, *flags = command + EXTRA_FLAGS
    rule = subprocess.run([compiler, *flags, "-M", source], capture_output=True, text=True).stdout
    inputs = shlex.split(rule.replace("\\\n", " "))[1:]
    return Unit(source, batch, flags, [Path(name).resolve() for name in inputs])


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


class Tidy:
    def __init__(self, program: str, cache: Path) -> None:
        self.program = program
        self.cache = cache
        self.version = subprocess.check_output([program, "--version"], text=True).partition("Host CPU")[0]
        cache.mkdir(parents=True, exist_ok=True)

    def receipt(self, unit: Unit) -> Path:
        """The file whose existence says that the unit has passed. It is the same in every checkout."""
        configs = [file for folder in unit.source.parents if (file := folder / ".clang-tidy").exists()]
        facts = [self.version, *unit.flags, *(f"{file} {digest(file)}" for file in configs + unit.inputs)]
        portable = "\n".join(facts).replace(str(Path.cwd()), ".")
        return self.cache / hashlib.sha256(portable.encode()).hexdigest()

    def run(self, source: Path, flags: list[str], *options: str) -> subprocess.CompletedProcess[str]:
        command = [self.program, "--quiet", *options, str(source), "--", *flags]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def passes(self, unit: Unit) -> bool:
        done = self.run(unit.source, unit.flags)
        if done.returncode != 0 or not unit.inputs:
            print(f"{os.path.relpath(unit.source)}:\n{done.stdout}", flush=True)
            return False
        self.receipt(unit).touch()
        return True

    def pass_together(self, units: list[Unit]) -> bool:
        """Some checks look only at the main file, so the sources are joined into one, not included by one.

        It appears to lie beside them, where their headers and their configuration are found.
        """
        source = units[0].source.with_name("joined.cpp")
        with tempfile.TemporaryDirectory() as folder:
            text, overlay = Path(folder, source.name), Path(folder, "overlay.json")
            text.write_bytes(b"\n".join(unit.source.read_bytes() for unit in units))
            file = {"type": "file", "name": str(source), "external-contents": str(text)}
            overlay.write_text(json.dumps({"version": 0, "use-external-names": False, "roots": [file]}))
            return self.run(source, units[0].flags, f"--vfsoverlay={overlay}").returncode == 0

    def all_pass(self, units: list[Unit]) -> bool:
        if len(units) > 1 and all(unit.inputs for unit in units) and self.pass_together(units):
            for unit in units:
                self.receipt(unit).touch()
            return True
        verdicts = [self.passes(unit) for unit in units]
        return all(verdicts)

    def has_passed(self, unit: Unit) -> bool:
        """Renews the receipt, if there is one."""
        if found := self.receipt(unit).exists():
            self.receipt(unit).touch()
        return found

    def forget_old_receipts(self) -> None:
        for receipt in self.cache.iterdir():
            if time.time() - receipt.stat().st_mtime > SECONDS_TO_KEEP:
                receipt.unlink(missing_ok=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=Path, required=True, help="the folder of compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()

    tidy = Tidy(args.clang_tidy, args.cache)
    commands = read_commands(args.build)
    files = [file.resolve() for file in args.files]
    if not CUDA_HEADERS.is_dir() and any(file.parent == CUDA_USERS for file in files):
        print(f"clang-tidy: skipped {os.path.relpath(CUDA_USERS)}, since there is no {CUDA_HEADERS}")
        files = [file for file in files if file.parent != CUDA_USERS]
    jobs = int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or os.cpu_count() or 1)
    with ThreadPoolExecutor(jobs) as pool:
        units = list(pool.map(lambda file: scan(file, *commands[file]), filter(commands.__contains__, files)))
        covered = {file for unit in units for file in [unit.source, *unit.inputs]}
        units += [scan(file, file, STANDALONE_COMMAND) for file in files if file not in covered]
        due = [unit for unit in units if not tidy.has_passed(unit)]
        print(f"clang-tidy: {len(due)} to check, {len(units) - len(due)} unchanged", flush=True)
        batches: dict[Path, list[Unit]] = {}
        for unit in due:
            batches.setdefault(unit.batch, []).append(unit)
        verdicts = list(pool.map(tidy.all_pass, sorted(batches.values(), key=len, reverse=True)))
    tidy.forget_old_receipts()
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
