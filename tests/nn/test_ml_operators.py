"""Each operator of ai.onnx.ml, against ONNX Runtime."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from ml_models import MODES, hard_rows, ml, random_machine, random_trees
from onnx import numpy_helper
from onnx_models import DEVICES, from_text, noise, onnx_runtime

import plait

X = noise(29, 5)
WORDS = np.array([["a", "", "dé"], ["new", "a", "b"]], object)
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]


def check(model, feed, tolerance=1e-5):
    expected = onnx_runtime(model, feed)
    for device in DEVICES:
        for got, want in zip(
            plait.InferenceSession(model, device=device).run(None, feed), expected, strict=True
        ):
            if isinstance(want, list):
                assert got == want
            elif want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(got, want, strict=True)


def numbers(count):
    return noise(count).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_preprocessing(dtype):
    x = (3 * X).astype(dtype)
    x[0] = 0
    check(*ml("Scaler", x, offset=numbers(5), scale=numbers(5)))
    check(*ml("Scaler", x, offset=[2.0], scale=[0.5]))
    for norm in ("MAX", "L1", "L2"):
        check(*ml("Normalizer", x, norm=norm))
        check(*ml("Normalizer", x[1], norm=norm))
    check(*ml("FeatureVectorizer", x, x[:, :2].copy(), inputdimensions=[3, 4]))
    check(*ml("OneHotEncoder", np.abs(x), cats_int64s=[4, 0, 1]))
    for columns in ([[4, 0], [0, 2]], [3]):
        check(*ml("ArrayFeatureExtractor", x, np.array(columns)))
        check(*ml("ArrayFeatureExtractor", x[1], np.array(columns)))


def test_imputing_and_binarising():
    check(*ml("Binarizer", X, threshold=float(X[0, 0])))
    for missing in (np.nan, 0.25):
        check(*ml("Imputer", hard_rows(20), imputed_value_floats=numbers(5), replaced_value_float=missing))
    check(*ml("Imputer", X.astype(np.int64), imputed_value_int64s=[9], replaced_value_int64=-1))


ENCODINGS = {
    "strings": (["b", "a", "dé", ""], WORDS),
    "int64s": ([3, -2, 0, 7], np.array([-(2**63), -3, -2, 0, 1, 3, 7, 8, 2**63 - 1])),
    "floats": ([0.25, np.nan, -np.inf, 2.0], hard_rows(9)),
}


@pytest.mark.parametrize("keys", ENCODINGS)
@pytest.mark.parametrize("values", ENCODINGS)
def test_label_encoder(keys, values):
    lists = {f"keys_{keys}": ENCODINGS[keys][0], f"values_{values}": ENCODINGS[values][0]}
    check(*ml("LabelEncoder", ENCODINGS[keys][1], version=4, **lists))
    default = {f"default_{values[:-1]}": ENCODINGS[values][0][0]}
    check(*ml("LabelEncoder", ENCODINGS[keys][1], version=4, **lists, **default))


@pytest.mark.parametrize("count", [1, 2, 37])
def test_keys_that_are_far_apart(count):
    keys = np.random.default_rng(count).integers(-(2**63), 2**63 - 1, count)
    check(
        *ml("LabelEncoder", np.r_[keys, keys + 1, keys - 1], keys_int64s=keys, values_floats=numbers(count))
    )


def test_strings_and_maps():
    check(*ml("OneHotEncoder", WORDS, cats_strings=["b", "a", ""]))
    check(*ml("ArrayFeatureExtractor", WORDS, np.array([0, 2])))
    for x in (WORDS, np.arange(4)):
        check(
            *ml(
                "CategoryMapper",
                x,
                cats_strings=["b", "a"],
                cats_int64s=[1, 3],
                default_int64=9,
                default_string="?",
            )
        )
    check(*ml("ZipMap", X, classlabels_int64s=[-1, 0, 3, 4, 9]))
    check(*ml("ZipMap", X[0], classlabels_strings=[*"abcdé"]))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_linear_models(transform, rows):
    weights = {"coefficients": numbers(5 * rows), "intercepts": numbers(rows), "post_transform": transform}
    check(*ml("LinearRegressor", X, targets=rows, **weights))
    check(*ml("LinearClassifier", X, outputs=2, classlabels_strings=[*"zyx"[: max(rows, 2)]], **weights))


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 3, 6])
@pytest.mark.parametrize("probabilities", [False, True])
def test_support_vector_classifiers(kernel, classes, probabilities):
    check(
        *ml("SVMClassifier", X, outputs=2, **random_machine(classes, probabilities) | {"kernel_type": kernel})
    )


@pytest.mark.parametrize("one_class", [0, 1])
def test_support_vector_regressors(one_class):
    common = {"rho": [0.1], "one_class": one_class, "kernel_params": [0.3, 4.0, 1.5]}
    check(*ml("SVMRegressor", X, coefficients=numbers(5), **common))
    for kernel in ("RBF", "POLY"):
        vectors = {"n_supports": 4, "support_vectors": numbers(20), "kernel_type": kernel}
        check(*ml("SVMRegressor", X / 2, coefficients=numbers(4), **vectors, **common))


def test_a_radial_kernel_keeps_its_accuracy_in_any_units():
    machine = random_machine(3, spread=1000)
    vectors = np.float32(machine["support_vectors"]).reshape(-1, 5)
    check(*ml("SVMClassifier", vectors + noise(*vectors.shape), outputs=2, **machine))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize(("trees", "targets", "rows"), [(1, 1, 50), (30, 1, 1), (13, 3, 700)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tree_regressors(aggregate, trees, targets, rows, dtype):
    forest = random_trees("target", trees, targets) | {"base_values": numbers(targets)}
    check(
        *ml(
            "TreeEnsembleRegressor",
            hard_rows(rows, dtype),
            n_targets=targets,
            aggregate_function=aggregate,
            **forest,
        )
    )


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("targets", [1, 4])
def test_tree_classifiers(transform, targets):
    forest = random_trees("class", 9, targets) | {"base_values": numbers(targets)}
    labels = [9, 4, 5, 1][: max(targets, 2)]
    check(
        *ml(
            "TreeEnsembleClassifier",
            hard_rows(90),
            outputs=2,
            classlabels_int64s=labels,
            post_transform=transform,
            **forest,
        )
    )


def test_votes_for_one_of_two_classes_are_its_probability():
    forest = random_trees("class", 9, 1, least_weight=0)
    check(
        *ml("TreeEnsembleClassifier", hard_rows(90), outputs=2, classlabels_strings=["no", "yes"], **forest)
    )


def test_two_classes_with_votes_of_their_own_get_the_likelier_label():
    forest = random_trees("class", 9, 2, least_weight=0)
    model, feed = ml("TreeEnsembleClassifier", hard_rows(90), outputs=2, classlabels_int64s=[5, 7], **forest)
    labels, _ = plait.InferenceSession(model).run(None, feed)
    assert labels.tolist() == np.take([5, 7], onnx_runtime(model, feed)[1].argmax(1)).tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("aggregate", range(4))
def test_the_newest_encoding_of_trees(dtype, aggregate):
    def tensor(*values, dtype=dtype):
        return numpy_helper.from_array(np.array(values, dtype))

    forest = {
        "tree_roots": [0, 2],
        "nodes_modes": tensor(6, 1, 6, dtype=np.uint8),
        "nodes_featureids": [0, 1, 2],
        "nodes_splits": tensor(0, 0.25, 0),
        "membership_values": tensor(2, 7, 0, np.nan, 2, np.nan),
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0],
        "leaf_weights": tensor(1, 2, 4, 8, -16),
    }
    check(
        *ml(
            "TreeEnsemble",
            hard_rows(99, dtype),
            version=5,
            n_targets=2,
            aggregate_function=aggregate,
            **forest,
        )
    )


def test_trees_give_the_same_bits_for_any_batch_and_threads():
    model, feed = ml(
        "TreeEnsembleRegressor", hard_rows(3001), n_targets=3, **random_trees("target", 40, 3, MODES[:1])
    )
    (expected,) = plait.InferenceSession(model, device="reference").run(None, feed)
    for threads, rows in [(1, 3001), (3, 3001), (2, 1), (2, 13), (2, 0)]:
        (got,) = plait.InferenceSession(model, threads=threads).run(None, {"x0": feed["x0"][:rows]})
        np.testing.assert_array_equal(got, expected[:rows])


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [8, 3, 5],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [1, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [5, 0, 0],
    "nodes_falsenodeids": [3, 0, 0],
    "target_treeids": [0],
    "target_nodeids": [5],
    "target_ids": [0],
    "target_weights": [2.0],
}


def stump(**changes):
    return ml("TreeEnsembleRegressor", X, **STUMP | changes)


def test_nodes_may_have_any_numbers_and_a_leaf_no_vote():
    model, feed = stump()
    np.testing.assert_array_equal(plait.InferenceSession(model).run(None, feed)[0], 2 * (X[:, 1:2] <= 0))


def text_model(body):
    return from_text(f"g (string[2] x0) => (y) {{ {body} }}").SerializeToString(), {
        "x0": np.array(["1", "2"])
    }


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (stump(nodes_truenodeids=[8, 0, 0]), "a tree has a cycle"),
        (stump(nodes_truenodeids=[1, 0, 0]), "tree 0 has no node 1"),
        (stump(nodes_nodeids=[8, 3, 3]), "tree 0 has node 3 twice"),
        (stump(nodes_featureids=[5, 0, 0]), "at least 6 features"),
        (stump(nodes_featureids=[-1, 0, 0]), "tests feature -1"),
        (stump(nodes_values=[0.0]), "nodes_values has 1 entries, not 3"),
        (stump(target_ids=[1]), "votes for target 1 of 1"),
        (stump(nodes_modes=["BRANCH", "LEAF", "LEAF"]), 'the mode "BRANCH"'),
        (stump(post_transform="PROBIT"), '"PROBIT" is not supported'),
        (ml("LinearRegressor", X, coefficients=[1.0]), "needs 1 rows of 5"),
        (
            ml("SVMClassifier", X, **random_machine(3) | {"vectors_per_class": [1, 2]}),
            "does not suit 3 classes",
        ),
        (ml("Scaler", X, offset=[1.0, 2.0], scale=[1.0]), "2 values, which do not suit"),
        (ml("OneHotEncoder", WORDS, cats_strings=["a"], zeros=0), "not among its categories"),
        (ml("OneHotEncoder", WORDS, cats_int64s=[1]), "its keys are numbers"),
        (ml("ZipMap", X, classlabels_int64s=[1]), "1 labels for 5 columns"),
        (ml("DictVectorizer", X), "unsupported operator: ai.onnx.ml.DictVectorizer"),
        (text_model("y = Cast<to=1>(x0)"), "(Cast): it is not supported for strings"),
        (text_model("y = Add(x0, x0)"), "(Add): it is not supported for strings"),
        ((text_model("y = Identity(x0)")[0], {"x0": np.arange(2)}), "must hold strings, not int64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_model_is_explained(case, message):
    with pytest.raises(plait.InputError, match=re.escape(message)):
        plait.InferenceSession(case[0]).run(None, case[1])


def test_the_other_doors_give_labels_and_a_matrix(tmp_path):
    model = onnx.load_from_string(
        ml(
            "LinearClassifier",
            X,
            outputs=2,
            coefficients=np.eye(5).ravel().tolist(),
            classlabels_strings=[*"abcde"],
        )[0]
    )
    model.graph.node.append(
        onnx.helper.make_node("ZipMap", ["y1"], ["maps"], domain="ai.onnx.ml", classlabels_strings=[*"abcde"])
    )
    model.graph.output[1].name = "maps"
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    labels = ["abcde"[i] for i in X.argmax(1)]

    loaded = plait.load(tmp_path / "m.onnx")
    assert [(port.dtype, port.keys) for port in loaded.outputs] == [(object, None), (np.float32, (*"abcde",))]
    outputs = loaded.run({"x0": X})
    assert (outputs["y0"].tolist(), outputs["maps"].tolist()) == (labels, X.tolist())
    with pytest.raises(plait.InputError, match="'y0' holds strings"):
        loaded.compile({"x0": X})
    command = [os.environ["PLAIT"], "run", "m.onnx", "-i", "x.npy", "--json"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path))["outputs"][0]["strings"] == labels
