import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse

from bench.simulations import meshes
from bench.simulations.system import System

X = np.array([3e9, 4e9, 3e-9, 4e-9])
SYSTEM = System(scipy.sparse.eye_array(4, format="csr"), "definite", X, X, np.array([0, 0, 1, 1]))


def test_a_small_field_is_judged_by_its_own_size():
    assert SYSTEM.error(X + np.array([0, 0, 1e-9, 0])) == pytest.approx(0.2)


def test_the_worst_column_counts():
    both = np.column_stack([X, 1e-6 * X])
    assert replace(SYSTEM, b=both, x=both).error(both * [1, 1.5]) == pytest.approx(0.5)


def test_only_a_floating_system_forgives_a_constant():
    x = np.array([-1.0, 1, -1, 1])
    assert replace(SYSTEM, x=x).error(x + 2) == pytest.approx(2)
    assert replace(SYSTEM, x=x, floats=True).error(x + 2) == 0


@pytest.mark.parametrize("answer", [X * np.nan, X[:1], X[:, None]])
def test_a_malformed_answer_is_infinitely_wrong(answer):
    assert SYSTEM.error(answer) == math.inf


def test_a_system_is_read_as_it_was_saved(tmp_path):
    replace(SYSTEM, floats=True).save(tmp_path / "system.npz")
    read = System.read(tmp_path / "system.npz")
    assert (read.kind, read.floats, read.points) == ("definite", True, None)
    assert np.array_equal(read.matrix.toarray(), np.eye(4))
    assert np.array_equal(read.x, X)


@pytest.mark.parametrize("cells", [(12, 6), (10, 5, 5)])
def test_a_mesh_fills_its_box(cells):
    points, simplices = meshes.box(*cells)
    corners = points[simplices]
    volumes = abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / math.factorial(len(cells))
    assert volumes.sum() == pytest.approx(2)
    assert volumes.min() > volumes.mean() / 50
