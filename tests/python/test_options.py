"""The keyword arguments that come from the libraries' tables of options."""

import inspect
import pickle
import pydoc
from typing import get_args, get_type_hints

import numpy as np
import pytest
import scipy.sparse as sp

import plait
from plait import bp, cluster, sparse
from tools import keyword_types

COMPILING = {"device": "cpu", "threads": None, "math": None, "max_memory": None}
SOLVING = {"method": "auto", "precond": "auto", "rtol": None, "max_iter": None, "restart": 30}
PROPAGATING = {
    "task": "mar",
    "dtype": "float64",
    "damping": 0,
    "tol": 1e-6,
    "max_iter": None,
    "iterations": None,
}
INFERRING = PROPAGATING | {"method": "auto", "schedule": "colored", "gap": 0.01}


def test_the_types_for_type_checkers_are_up_to_date():
    assert keyword_types.TARGET.read_text() == keyword_types.source(), "run tools/keyword_types.py"


@pytest.mark.parametrize(
    ("function", "defaults"),
    [
        (plait.Engine, COMPILING),
        (plait.InferenceSession, COMPILING),
        (plait.load, COMPILING),
        (plait.matmul, COMPILING),
        (sparse.Matrix, COMPILING),
        (sparse.Matrix.from_csr, COMPILING),
        (sparse.Solver, SOLVING | COMPILING | {"device": None}),
        (sparse.solve, SOLVING),
        (sparse.append_solve, SOLVING),
        (bp.Solver, INFERRING | COMPILING),
        (bp.append, INFERRING),
        (cluster.Matrix, {"partition": "auto"} | COMPILING),
        (cluster.Solver, SOLVING),
        (cluster.Propagation, PROPAGATING | COMPILING),
    ],
)
def test_signatures_and_help_show_each_option(function, defaults):
    parameters = inspect.signature(function).parameters
    assert {name: parameters[name].default for name in defaults} == defaults
    assert {parameters[name].kind for name in defaults} == {inspect.Parameter.KEYWORD_ONLY}
    assert "keywords" not in parameters
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert [name for name in defaults if f"    {name}: " not in text] == []


def test_annotations_list_the_choices_and_help_gives_the_defaults():
    hints = get_type_hints(bp.append)
    assert get_args(get_args(hints["task"])[0]) == ("mar", "map", "pr")
    assert hints["max_iter"] == int | None
    assert "The most sweeps. By default, 500." in bp.append.__doc__


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"restart": 0}, "restart=0 is out of range; it must be from 1 to 1000"),
        ({"restart": 2**32 + 5}, "out of range"),
        ({"max_iter": -1}, "max_iter=-1 is out of range; it must be 0 or more"),
        ({"max_memory": -1}, "max_memory=-1 is out of range"),
        ({"max_iter": True}, "max_iter must be an integer, not True"),
        ({"rtol": "small"}, "rtol must be a real number, not 'small'"),
        ({"rtol": 10**400}, "out of range"),
        ({"method": 1}, "method must be one of 'auto', 'cg'"),
    ],
)
def test_a_bad_value_is_named(keywords, message):
    with pytest.raises(plait.InputError, match=message):
        sparse.Solver(np.eye(2), **keywords)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="'tol'; the options are method, precond, rtol"):
        sparse.Solver(np.eye(2), tol=1e-3)
    with pytest.raises(TypeError, match="'thread'"):
        plait.matmul(np.eye(2), np.eye(2), thread=1)


def test_none_is_the_default_or_no_preconditioner():
    solution = sparse.solve(np.diag([2.0, 4.0]), [2, 2], method="cg", precond=None, restart=None, rtol=None)
    assert (solution.precond, solution.x.tolist()) == ("none", pytest.approx([1, 0.5]))


def test_a_solver_takes_the_options_of_its_matrix_and_leaves_them_alone():
    matrix = sparse.Matrix(sp.random(1000, 1000, 0.005, random_state=0) + sp.eye(1000), max_memory=2**19)
    sparse.Solver(matrix, method="direct", max_memory=2**30)
    for each in (matrix, pickle.loads(pickle.dumps(matrix))):
        with pytest.raises(plait.InputError, match="direct method needs about"):
            sparse.Solver(each, method="direct")
