"""Every text format, as editors, Windows and Fortran save it, and in a host that writes decimal commas."""

import bz2
import gzip
import locale
import re
import shutil
import subprocess
from dataclasses import dataclass

import numpy as np
import pytest

from plait import bp, load, sparse


@dataclass
class Format:
    text: str
    command: str
    expected: list[float]
    comment: str = "# ünï 1 2"
    cased: str = ""
    """Matches the words that may be in either case."""
    suffix: str = ""


PROTOTXT = """input: "x"
input_shape { dim: 1 dim: 1 dim: 1 dim: 2 }
layer {
name: "p" type: "Power" bottom: "x" top: "y"
power_param { scale: 2.5 shift: 0.5 }
}
"""
BIF = """network n { }
variable a { type discrete [ 2 ] { 0, 1 }; }
variable b { type discrete [ 2 ] { 0, 1 }; }
probability ( a ) { table 0.25, 0.75; }
probability ( b | a ) {
(0) 0.5, 0.5;
default 0.0, 1.0;
}
"""
UAI = "MARKOV\n2\n2 2\n1\n2 0 1\n4\n0.5 0.5 0.0 3.0\n"
MARGINALS = [0.25, 0.75, 0.125, 0.875]
COORDINATES = "%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 2.5\n2 1 0.5\n2 2 1.0\n"
ARRAY = "%%MatrixMarket matrix array real general\n2 1\n3.5\n2.5\n"
RUN, INFER = "run m.onnx --scale 1 -i {}", "infer {}"

FORMATS = {
    "coordinates": Format(COORDINATES, "solve {} --rhs b.mtx", [1, 2], "% ünï 1 2", ".+"),
    "array": Format(ARRAY, "solve a.mtx --rhs {}", [1, 2], "% ünï 1 2", ".+"),
    "uai": Format(UAI, INFER, MARGINALS, cased=".+"),
    "evidence": Format("1\n1 1\n", "infer g.uai --evidence {}", [1 / 7, 6 / 7, 0, 1]),
    "bif": Format(BIF, INFER, MARGINALS, "// ünï 1 2", r"[a-z]{4,}"),
    "libdai": Format("1\n2\n0 1\n2 2\n3\n0 0.5\n2 0.5\n3 3.0\n", INFER, MARGINALS),
    "cnf": Format("c one\np cnf 2 1\n1 -2 0\n", INFER, [1 / 3, 2 / 3, 2 / 3, 1 / 3], "c ünï 1 2", ".+"),
    "alist": Format("2 2\n2 2\n2 1\n1 2\n1 2\n2\n1\n1 2\n", INFER, [1, 0, 1, 0]),
    "nands": Format("2 1\n2 0 1\n", INFER, [2 / 3, 1 / 3, 2 / 3, 1 / 3]),
    "prototxt": Format(PROTOTXT, "run {} -i x.npy", [3, 5.5]),
    "pgm": Format("P2\n2 1\n255\n7 200\n", RUN, [7, 200], suffix=".PGM"),
}


def numbers(spell):
    return lambda kind: re.sub(r"\d\.\d+", lambda number: spell(float(number[0])), kind.text)


def lines(ending):
    return lambda kind: kind.text.replace("\n", ending.format(kind.comment))


SAVERS = {
    "clean": lambda kind: kind.text,
    "CRLF": lines("\r\n"),
    "CR": lines("\r"),
    "BOM": lambda kind: "\ufeff" + kind.text,
    "tabs": lambda kind: kind.text.replace(" ", "\t"),
    "indented": lambda kind: "  " + kind.text.replace("\n", " \t\n  "),
    "blank lines": lambda kind: "\n" + kind.text.replace("\n", "\n\n \n"),
    "no final newline": lambda kind: kind.text.rstrip(),
    "upper case": lambda kind: re.sub(kind.cased, lambda word: word[0].upper(), kind.text),
    "lower case": lambda kind: re.sub(kind.cased, lambda word: word[0].lower(), kind.text),
    "a long licence": lambda kind: kind.text.replace("\n", "\n" + f"{kind.comment}\n" * 2000, 1),
    "comment lines": lines("\n{}\n"),
    "comments at the ends of lines": lines(" {}\n"),
    "Fortran exponents": numbers(lambda number: f"{number:+.6E}".replace("E", "D")),
    "exponents with no letter": numbers(lambda number: f"{number * 100:.1f}-002"),
    "gzip": lambda kind: gzip.compress(("\ufeff" + kind.text).encode()),
}

REFUSALS = {
    "decimal commas": (numbers(lambda number: str(number).replace(".", ",")), r"line \d.*comma"),
    "UTF-16": (lambda kind: kind.text.encode("utf-16"), "UTF-16"),
    "bzip2": (lambda kind: bz2.compress(kind.text.encode()), "bzip2"),
}


@pytest.fixture(params=FORMATS.values(), ids=FORMATS)
def kind(request, plait):
    for name, text in {"a.mtx": COORDINATES, "b.mtx": ARRAY, "g.uai": UAI}.items():
        (plait.folder / name).write_text(text)
    plait.identity([1, 1, 1, 2])
    plait.array(np.array([[[[1, 2]]]], np.float32))
    return request.param


def command_for(plait, kind, content):
    path = plait.folder / "données 数据" / ("Größe" + kind.suffix)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [word.format(path) for word in kind.command.split()]


def answer(plait, verb, *args):
    if verb == "infer":
        return np.ravel(plait.json(verb, *args)["marginals"])
    if verb == "run":
        return np.ravel(plait.outputs(*args))
    plait(verb, *args, "-o", "解.npy")
    return np.load(plait.folder / "解.npy")


def test_the_answer_is_that_of_the_clean_file(plait, kind):
    for name, save in SAVERS.items():
        got = answer(plait, *command_for(plait, kind, save(kind)))
        np.testing.assert_allclose(got, kind.expected, rtol=1e-12, err_msg=name)


def test_a_refusal_names_the_cause(plait, kind):
    for save, cause in REFUSALS.values():
        if (content := save(kind)) != kind.text:
            message = plait.refusal(*command_for(plait, kind, content))
            assert re.search(f"Größe.*{cause}", message), message


def test_an_empty_file_is_called_that(plait):
    (plait.folder / "nothing").touch()
    for verb in ["run", "solve", "infer", "inspect"]:
        assert "the file is empty" in plait.refusal(verb, "nothing")


@pytest.fixture
def _decimal_commas(tmp_path, monkeypatch):
    """Turkish also has a letter case of its own, in which I is not the capital of i."""
    command = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / "commas"]
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode != 0:
        pytest.skip("no sources of locales, which Debian has in the package locales")
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_ALL)
    locale.setlocale(locale.LC_ALL, "commas")
    assert locale.str(0.5) == "0,5"
    yield
    monkeypatch.undo()
    locale.setlocale(locale.LC_ALL, before)


@pytest.mark.usefixtures("_decimal_commas")
def test_the_locale_of_the_host_has_no_bearing(tmp_path):
    def saved(name):
        (tmp_path / name).write_bytes(SAVERS["upper case"](FORMATS[name]).encode())
        return tmp_path / name

    matrix = sparse.Matrix(saved("coordinates"))
    assert list(matrix @ np.array([1.0, 2.0])) == [3.5, 2.5]
    matrix.write(tmp_path / "copy.mtx")
    assert b"1 1 2.5\n" in (tmp_path / "copy.mtx").read_bytes()
    for name in ["uai", "bif", "libdai"]:
        np.testing.assert_allclose(np.ravel(bp.Solver(bp.read(saved(name))).run().marginals), MARGINALS)
    y = load(saved("prototxt")).run({"x": np.array([[[[1, 2]]]], np.float32)})["y"]
    assert list(y.ravel()) == [3, 5.5]
