"""A name from a stranger's file, or the name of that file, is never obeyed by whatever it passes through."""

import json
import os
import re

import numpy as np
import onnx
import pytest

TERMINAL = "\x1b]0;t\x07\x9b2J\u202e\r\nforged"
CODE = '*/"\\;{}%n$(touch x)`touch x`<script>'
HOSTILE = TERMINAL + CODE
FILE = HOSTILE.replace("/", "")


def assert_harmless(done):
    for text in (done.stdout.decode(), done.stderr.decode()):
        assert all(line.isprintable() and not line.startswith("forged") for line in text.split("\n"))
    assert b"forged" in done.stdout + done.stderr


@pytest.fixture
def files(plait):
    """Makes a file of each kind, with the hostile name in every place that takes one."""
    x, y, w, size = (f"{letter}{HOSTILE}" for letter in "xywn")
    path = plait.folder / plait.model(
        [("Add", [x, w], y)], {x: [size, 3]}, {y: [size, 3]}, {w: np.ones(3, "f")}
    )
    model = onnx.load(path)
    model.graph.node[0].name = model.graph.name = model.producer_name = model.doc_string = HOSTILE
    onnx.save(model, plait.folder / f"{FILE}.onnx")
    model.graph.node[0].op_type = HOSTILE
    onnx.save(model, plait.folder / f"{FILE}.bad.onnx")
    plait.array(np.float32([[1, 3, 2]]), f"{FILE}.npy")
    name = HOSTILE.translate(dict.fromkeys(map(ord, '"\\')))
    octal = "".join(f"\\{byte:03o}" for byte in HOSTILE.encode())
    texts = {
        "txt": f"{FILE}\n".replace("\r\n", "") * 3,
        "mtx": f"%%MatrixMarket matrix coordinate real general\n%{CODE}\n1 1 1\n1 1 2\n",
        "bad.mtx": f"%%MatrixMarket matrix coordinate real general\n1 1 1\n1 1 {HOSTILE}\n",
        "bif": f'network n {{}} variable "{name}" {{ type discrete [2] {{ "{name}", b }}; }}'
        f'probability ("{name}") {{ table 0.75, 0.25; }}'.replace("\r\n", "\r"),
        "prototxt": f'input: "{octal}" input_shape {{ dim: 3 }}'
        f'layer {{ name: "{octal}" type: "ReLU" bottom: "{octal}" top: "y{octal}" }}',
    }
    for suffix, text in texts.items():
        (plait.folder / f"{FILE}.{suffix}").write_bytes(text.replace("\r\n", "\r").encode())


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("run @.onnx -i @.npy --labels @.txt -o @ --trace @.json --profile", 0),
        ("inspect @.onnx --ir --plan --html @.html", 0),
        ("inspect @.onnx --plan --device model", 0),
        ("inspect @.prototxt --ir --plan", 0),
        ("infer @.bif -o @.MAR --html @.html", 0),
        ("infer @.bif --task map", 0),
        ("run @.bad.onnx -i @.npy", 2),
        ("run @.onnx -i @=@.npy", 2),
        ("solve @.bad.mtx", 2),
        ("solve @.mtx -o @/x", 2),
        ("infer @.bif --observe @=@", 2),
        ("inspect @.onnx --device @", 2),
        ("inspect @.onnx --skip-pass @", 2),
        ("@", 2),
    ],
)
def test_in_the_terminal_json_traces_and_pages(plait, line, status):
    arguments = [word.replace("@", FILE) for word in line.split()]
    assert_harmless(plait(*arguments, status=status, encoding=None))
    if status == 0:
        assert "forged" in str(plait.json(*(word for word in arguments if word != "--profile")))
    if "--trace" in line:
        (event,) = json.loads((plait.folder / f"{FILE}.json").read_text())["traceEvents"]
        assert event["name"] == HOSTILE
    if "--html" in line:
        page = (plait.folder / f"{FILE}.html").read_text()
        assert "forged" in page
        assert not re.search("<script|[\x1b\x9b\u202e]", page)


@pytest.mark.usefixtures("files")
def test_in_generated_kernels(plait, gpu):
    (y,) = plait.outputs(f"{FILE}.onnx", "-i", f"{FILE}.npy", "--device", gpu)
    np.testing.assert_array_equal(y, [[2, 4, 3]])


def test_in_the_compilers_command_line(plait):
    scratch = plait.folder / f"-{FILE}"
    scratch.mkdir()
    (plait.folder / "source.cpp").write_text("-fan-option-from-a-response-file")
    sources = ["@source.cpp", f"./-o {FILE}.cpp"]
    for number, source in enumerate(sources):
        (plait.folder / source).write_text(
            f'static_assert(sizeof TEXT == sizeof "$(touch x); `touch x`");\n'
            f"struct V{number} : plait::Vertex {{ void compute() {{}} }};"
        )
    flags = ["--", '-DTEXT="$(touch x); `touch x`"']
    plait("codelets", *sources, "-o", "out", *flags, env={**os.environ, "TMPDIR": str(scratch)})
    assert not (plait.folder / "x").exists()
    assert list(scratch.iterdir()) == []

    done = plait("codelets", sources[1], "-o", "out", status=2, encoding=None)
    assert_harmless(done)
