"""Runs the manual's Python and shell examples, page by page, and follows its links.

A comment `prints TEXT` in an example says that its output holds that text.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
DATA = ROOT / "tests/compatibility/data"

# These need a build, a download, MPI, a GPU or a large model.
NOT_RUN = re.compile(
    r"\./x |c\+\+ |pip |plait_tests|mpirun|mpi4py|cuda"
    r"|hf_hub_download|\.stateful\(|resnet\.onnx|coordinates=points"
)
# For the files that the examples leave to the reader.
STAND_INS = {
    "net.caffemodel": DATA / "double.caffemodel",
    "photo.jpg": ROOT / "tests/formats/data/rgb.jpg",
}
HAMMING = "7 3\n3 4\n1 1 2 1 2 2 3\n4 4 4\n1\n2\n1 2\n3\n1 3\n2 3\n1 2 3\n1 3 5 7\n2 3 6 7\n4 5 6 7\n"
TEXTS = {
    "wimax.alist": HAMMING,
    "circuit.alist": HAMMING,
    "deploy.prototxt": 'input: "data" input_dim: [1, 3, 4, 4] layer { name: "y" type: "Scale" bottom: "data" '
    'top: "y" scale_param { num_axes: 0 } }',
    "axpy.cpp": "#include <plait/vertex.hpp>\nstruct Axpy : plait::Vertex { void compute() {} };",
    "stencil.cpp": "#include <plait/vertex.hpp>\nstruct Stencil : plait::Vertex { void compute() {} };",
}
ARRAYS = {"llr.npy": np.ones((2, 7)), "priors.npy": np.full(7, 4.0), "shots.npy": np.eye(3)}


def examples(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return "\n".join(text for text in found if not NOT_RUN.search(text))


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES for language in ("python", "sh") if examples(page, language)],
    ids=lambda value: getattr(value, "stem", value),
)
def test_the_examples_run(page, language, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for name, source in STAND_INS.items():
        shutil.copy(source, tmp_path / name)
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)
    for name, array in ARRAYS.items():
        np.save(tmp_path / name, array)

    text = examples(page, language)
    folders = {
        "PATH": [Path(os.environ["PLAIT"]).resolve().parent, os.environ["PATH"]],
        "PYTHONPATH": [Path(folder).resolve() for folder in sys.path],
    }
    output = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", text] if language == "python" else ["bash", "-euc", text],
        cwd=tmp_path,
        env=os.environ | {name: os.pathsep.join(map(str, each)) for name, each in folders.items()},
        text=True,
    )
    for promise in re.findall(r"# prints (.*)", text):
        assert promise in output


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in readme] == []
