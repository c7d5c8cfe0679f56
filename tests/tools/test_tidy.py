"""The cache must never hide a fault. A script stands in for clang-tidy, and objects to the word BAD."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "tools" / "tidy.py"
PROJECT = {
    "tidy": '#!/bin/sh\n[ "$1" = --version ] || ! grep -r BAD src\n',
    ".clang-tidy": "Checks: a",
    "src/a.cpp": '#include "a.hpp"\n',
    "src/a.hpp": "",
}


@pytest.fixture
def lint(tmp_path, write):
    def lint(changes=None, flags="", checkout="first"):
        root = tmp_path / checkout
        files = PROJECT | (changes or {})
        source = root / "src" / "a.cpp"
        commands = [{"file": str(source), "command": f"c++ -I'{root}/src' {flags} -o a.o -c '{source}'"}]
        write(root, files | {"compile_commands.json": json.dumps(commands)})
        (root / "tidy").chmod(0o755)
        options = ["--clang-tidy", "./tidy", "--build", ".", "--cache", tmp_path / "cache"]
        sources = [name for name in files if name.startswith("src/")]
        done = subprocess.run([sys.executable, SCRIPT, *options, *sources], cwd=root, capture_output=True)
        return done.returncode, done.stdout.decode().splitlines()[0].removeprefix("clang-tidy: ")

    assert lint() == (0, "1 to check, 0 unchanged")
    return lint


def test_a_pass_is_remembered_in_any_checkout(lint):
    assert lint(checkout="another one") == (0, "0 to check, 1 unchanged")


@pytest.mark.parametrize(
    "change",
    [
        {"changes": {"src/a.hpp": "// a comment may be a NOLINT"}},
        {"changes": {".clang-tidy": "Checks: b"}},
        {"changes": {"tidy": "#!/bin/sh\necho version 17\n"}},
        {"flags": "-DNDEBUG"},
    ],
)
def test_any_change_brings_a_new_check(lint, change):
    assert lint(**change) == (0, "1 to check, 0 unchanged")


def test_a_failure_is_not_remembered(lint):
    for _ in range(2):
        assert lint({"src/a.hpp": "// BAD"}) == (1, "1 to check, 0 unchanged")


def test_a_header_that_nothing_includes_is_checked(lint):
    assert lint({"src/orphan.hpp": "// BAD"}) == (1, "1 to check, 1 unchanged")


def test_a_batch_is_checked_as_one_and_then_singly(tmp_path, write):
    # This stand-in reads only what it is given, and logs its name.
    tidy = f"""#!{sys.executable}
import json, sys
if sys.argv[1] == "--version": sys.exit()
file = sys.argv[2].removeprefix("--vfsoverlay=")
if file.endswith(".json"): file = json.load(open(file))["roots"][0]["external-contents"]
print(file.rpartition("/")[2], file=open("log", "a"))
sys.exit("BAD" in open(file).read())
"""
    sources = ["src/a.cpp", "src/b.cpp", "src/c.cpp"]
    commands = [{"file": "Unity/all.cxx", "command": "c++ -o all.o -c Unity/all.cxx"}]
    write(
        tmp_path, dict.fromkeys(sources, "") | {"tidy": tidy, "compile_commands.json": json.dumps(commands)}
    )
    write(tmp_path, {"Unity/all.cxx": "".join(f'#include "{tmp_path / name}"\n' for name in sources)})
    (tmp_path / "tidy").chmod(0o755)

    def lint(changes):
        write(tmp_path, changes | {"log": ""})
        options = ["--clang-tidy", "./tidy", "--build", ".", "--cache", "cache"]
        done = subprocess.run([sys.executable, SCRIPT, *options, *sources], cwd=tmp_path, capture_output=True)
        return done.returncode, (tmp_path / "log").read_text().split()

    assert lint({}) == (0, ["joined.cpp"])
    assert lint({"src/a.cpp": "// good", "src/c.cpp": "// BAD"}) == (1, ["joined.cpp", "a.cpp", "c.cpp"])
    assert lint({}) == (1, ["c.cpp"])
