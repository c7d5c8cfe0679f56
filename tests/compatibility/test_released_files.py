"""Files that Plait 0.1.0 wrote still open. They are in `released`, and must never be made again."""

import pickle
import platform
from pathlib import Path

import numpy as np
import pytest

import plait

RELEASED = Path(__file__).parent / "released"


def test_a_pickled_matrix():
    matrix = pickle.loads((RELEASED / "matrix.pickle").read_bytes())
    dense, x = np.array([[4.0, 1, 0], [2, 0, 3]]), np.array([1.0, 10, 100])
    np.testing.assert_array_equal(matrix @ x, dense @ x)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the file holds code for x86-64")
def test_compiled_codelets():
    # From `plait codelets data/pick.cpp -o pick.x86_64.codelets -- -DPOSITION=1`.
    graph, program = plait.Graph(), plait.Program()
    graph.add_codelets(RELEASED / "pick.x86_64.codelets")
    y = graph.variable(np.float64, ())
    graph.output("y", y)
    vertices = graph.compute_set()
    vertices.add("Pick", x=graph.constant(np.float64([4, 5, 6])), y=y)
    program.execute(vertices)
    assert plait.Engine(graph, program).evaluate({})["y"] == 5
