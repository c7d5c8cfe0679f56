"""Libraries that call `malloc` are starved from outside, by a limit on the address space."""

import itertools
import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples"
STEP = 400 << 10


def run(limit, *arguments, folder=None):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    command = [os.environ["PLAIT"], *arguments]
    return subprocess.run(
        command, cwd=folder, preexec_fn=set_limits, capture_output=True, text=True, timeout=60
    )


@pytest.fixture(scope="module")
def least_limit():
    """In which the program starts."""
    limits = range(4 << 20, 256 << 20, 4 * STEP)
    return next((limit for limit in limits if run(limit, "--version").returncode == 0), None) or pytest.skip(
        "the program reserves much address space, as under a sanitizer"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    line = sp.diags_array([-1, 2, -0.5], offsets=[-1, 0, 1], shape=(16, 16))
    scipy.io.mmwrite(folder / "unsymmetric.mtx", sp.kronsum(sp.kronsum(line, line), line))
    picture = Image.fromarray(np.zeros((900, 900, 3), np.uint8))
    picture.save(folder / "picture.png")
    picture.save(folder / "picture.jpg", progressive=True)
    return folder


@pytest.mark.parametrize(
    "arguments",
    [
        ["solve", "unsymmetric.mtx", "--method", "direct"],
        ["run", EXAMPLES / "digits/digits.onnx", "-i", "picture.png"],
        ["run", EXAMPLES / "digits/digits.onnx", "-i", "picture.jpg"],
    ],
    ids=["direct", "libpng", "libjpeg"],
)
def test_too_little_memory_is_the_machines_failure(least_limit, folder, arguments):
    for limit in itertools.count(least_limit, STEP):
        done = run(limit, *arguments, "--threads", "1", folder=folder)
        if done.returncode == 0:
            break
        assert done.returncode == 1, done.stderr
        assert "memory" in done.stderr
    assert limit > least_limit
