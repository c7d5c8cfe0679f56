"""Trees, support vector machines and encoders."""

import sys

import numpy as np
import pytest
from gpu_support import ROOT, assert_agree, noise

import plait

pytest.importorskip("onnx")
sys.path.append(str(ROOT / "tests/nn"))
from ml_models import hard_rows, ml, random_machine, random_trees

small = pytest.mark.small
pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")


def check(gpu, model, feed, tolerance=0):
    got, expected = (
        dict(enumerate(plait.InferenceSession(model, device=device).run(None, feed)))
        for device in (gpu, "reference")
    )
    assert_agree(got, expected, tolerance)


@pytest.mark.parametrize(
    ("aggregate", "dtype"),
    [pytest.param("SUM", np.float32, marks=small), ("MIN", np.float32), ("MAX", np.float64)],
)
def test_trees(gpu, aggregate, dtype):
    forest = random_trees("target", 7, 3)
    check(
        gpu,
        *ml(
            "TreeEnsembleRegressor", hard_rows(70, dtype), n_targets=3, aggregate_function=aggregate, **forest
        ),
    )


@small
def test_a_machine_with_probabilities(gpu):
    check(
        gpu,
        *ml("SVMClassifier", noise(9, 5), outputs=2, **random_machine(3, probabilities=True)),
        tolerance=1e-5,
    )


def test_encoders(gpu):
    words = np.array(["a", "new", "b"], object)
    check(gpu, *ml("OneHotEncoder", words, cats_strings=["b", "a"]))
    check(
        gpu, *ml("LabelEncoder", hard_rows(9), keys_floats=[2.0, np.nan, 0.25], values_strings=words.tolist())
    )
