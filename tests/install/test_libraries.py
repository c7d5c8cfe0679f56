"""What the shared libraries weigh, and what they export."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import plait

ROOT = Path(__file__).parents[2]


def library(name):
    return Path(os.environ["PLAIT"]).resolve().parents[1] / "lib" / name


def exports(file):
    lines = subprocess.check_output(["nm", "--dynamic", "--defined-only", "--demangle", file], text=True)
    return [line.split(maxsplit=2)[2] for line in lines.splitlines()]


def test_the_stripped_library_is_under_8_mb(tmp_path):
    subprocess.run(["strip", "-o", tmp_path / "stripped", library("libplait.so")], check=True)
    assert (tmp_path / "stripped").stat().st_size < 8_000_000


@pytest.mark.parametrize(
    ("name", "headers", "namespaces", "sample"),
    [
        ("libplait.so", "include", {"plait"}, "plait::InputError"),
        (
            "libplait-poplar.so",
            "compat/poplar/include",
            {"poplar", "poplin", "popnn", "popops", "poputil"},
            "poplar::poplar_error",
        ),
    ],
)
def test_only_what_the_headers_declare_is_exported(name, headers, namespaces, sample):
    code = "".join(file.read_text() for file in (ROOT / headers).rglob("*.hpp"))
    code = re.sub(r"//.*", "", code)
    scopes = set(re.findall(r"(?:class|struct) (?:[A-Z_]+ )?(\w+)[^;(]*\{", code))  # so not an Impl
    scopes |= {part for path in re.findall(r"namespace ([\w:]+)", code) for part in path.split("::")}
    words = set(re.findall(r"\w+", code))

    def is_public(symbol):
        path = re.match(r"[\w:~]*", re.sub(r"^(typeinfo|typeinfo name|vtable) for ", "", symbol))[0]
        *outer, last = path.replace("~", "").split("::")
        return bool(outer) and outer[0] in namespaces and set(outer) <= scopes and last in words

    symbols = exports(library(name))
    assert f"typeinfo for {sample}" in symbols  # or it could not be caught
    assert [symbol for symbol in symbols if not is_public(symbol)] == []


def test_the_extension_exports_only_its_entry():
    assert exports(plait._core.__file__) == ["PyInit__core"]
