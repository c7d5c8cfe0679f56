"""Runs the programs, script and command lines beside this file, and checks that they leave nothing out.

They pin what the docs show. Change what they expect only together with an entry in the changelog.
"""

import inspect
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plait

HERE = Path(__file__).parent
OVER_MPI = {"cluster", "--partition"}  # an optional part, which tests/cluster runs under mpirun
HEADERS = sorted({file.stem for file in HERE.glob("*.cpp")} - {"main"} - OVER_MPI)
COMMAND_LINES = re.findall(
    r"^plait (.*)\n((?:  .*\n)*)", (HERE / "command_lines.txt").read_text(), re.MULTILINE
)


def built(name):
    return Path(os.environ["PLAIT"]).resolve().parent / name


@pytest.fixture
def run(tmp_path):
    shutil.copytree(HERE / "data", tmp_path, dirs_exist_ok=True)

    def run(*command, status=0):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == status, done.stderr
        return done.stdout

    return run


def contains(got, expected):
    match expected:
        case dict():
            return all(key in got and contains(got[key], value) for key, value in expected.items())
        case list():
            return len(got) == len(expected) and all(map(contains, got, expected))
        case str():
            return expected in ("*", got)
    return got == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("header", HEADERS)
def test_a_program(run, header):
    run(built("plait_compatibility"), header)


def test_the_script(run):
    run(sys.executable, HERE / "script.py")


@pytest.mark.parametrize(("line", "notes"), COMMAND_LINES, ids=[line for line, _ in COMMAND_LINES])
def test_a_command_line(run, tmp_path, line, notes):
    expected = [note.split(maxsplit=1) for note in notes.splitlines()]
    output = run(built("plait"), *shlex.split(line), status=int(dict(expected).get("exit", 0)))
    for kind, value in expected:
        assert kind != "file" or (tmp_path / value).stat().st_size > 0
        assert kind != "json" or contains(json.loads(output), json.loads(value)), output


def test_the_programs_call_every_exported_function():
    def functions(file, kind):
        lines = subprocess.check_output(["nm", "--dynamic", "--demangle", file], text=True)
        return set(re.findall(rf" {kind} (plait::.*)", lines))

    headers = {file.stem for file in (HERE.parents[1] / "include/plait").glob("*.hpp")}
    assert headers - set(HEADERS) - OVER_MPI == {"export"}
    called = functions(built("plait_compatibility"), "U")
    exported = functions(built("../lib/libplait.so"), "T")
    exempt = re.compile(
        r"plait::ir::|::Impl\b|::edit\(|::detach\(|::own_state\("
    )  # the last four are private
    assert exported
    assert [name for name in exported - called if not exempt.search(name)] == []


def test_the_script_uses_every_name_and_keyword():
    def names_in(thing):
        if inspect.ismodule(thing):
            members = set(thing.__all__) - OVER_MPI - {"onnxruntime"}  # whose tests hold it to the original
        elif inspect.isclass(thing) and not issubclass(thing, Exception):
            members = [name for name in [*dir(thing), *inspect.get_annotations(thing)] if name[0] != "_"]
            yield from names_in(thing.__init__)
        else:
            parameters = inspect.signature(thing).parameters.values() if inspect.isfunction(thing) else []
            yield from (
                parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY
            )
            return
        for name in members:
            yield name
            yield from names_in(getattr(thing, name, None))

    assert set(names_in(plait)) - set(re.findall(r"\w+", (HERE / "script.py").read_text())) == set()


def test_the_command_lines_use_every_option_and_choice(run):
    commands = re.findall(r"^  (\w+) ", run(built("plait"), "--help"), re.MULTILINE)
    assert "solve" in commands
    for command in commands:
        usage = run(built("plait"), command, "--help")
        used = " ".join(f"{line} " for line, _ in COMMAND_LINES if line.startswith(command))
        options = set(re.findall(r"^  (--?[\w-]+)", usage, re.MULTILINE)) - {"-h"} - OVER_MPI
        assert options - set(used.split()) == set(), command
        for option, choices in re.findall(r"(--\w+) (\w+(?:\|\w+)+)", usage):
            if option in options - {"--math"}:  # whose choices mean the same to every command
                assert [choice for choice in choices.split("|") if f"{option} {choice} " not in used] == []
