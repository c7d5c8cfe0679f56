"""Single operators of ai.onnx.ml, and random trees for them."""

import numpy as np
from onnx import helper

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Thresholds and features come from these few, so that they are often equal.
VALUES = np.array([-np.inf, -1.5, -0.0, 0.0, 1e-40, 0.25, 2, np.inf])


def ml(op, *inputs, outputs=1, version=3, **attributes):
    """A serialised model of one node, and its feed."""
    feed = {f"x{i}": x for i, x in enumerate(inputs)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, feed, results, domain="ai.onnx.ml", **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None, *x.shape[1:]]
            )
            for name, x in feed.items()
        ],
        [*map(helper.make_empty_tensor_value_info, results)],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", version)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString(), feed


def hard_rows(count, dtype=np.float32):
    return np.random.default_rng(count).choice([*VALUES, np.nan, 0.25 + 1e-12], (count, 5)).astype(dtype)


def random_trees(kind, trees, targets, modes=MODES, least_weight=-1.0):
    """The attributes of uneven trees over 5 features. `kind` is "class" or "target"."""
    rng = np.random.default_rng([trees, targets])
    nodes, votes = [], []
    for tree in range(trees):
        depths = [0]
        for number, depth in enumerate(depths):
            if depth < 7 and rng.random() < 0.7:
                test = str(rng.choice(modes)), rng.integers(5), rng.choice(VALUES), rng.integers(2)
                nodes.append((tree, number, *test, len(depths), len(depths) + 1))
                depths += [depth + 1] * 2
            else:
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                chosen = rng.choice(targets, rng.integers(1, targets + 1), replace=False)
                votes += [(tree, number, target, rng.uniform(least_weight, 1) / trees) for target in chosen]
    names = [
        f"nodes_{name}"
        for name in [
            "treeids",
            "nodeids",
            "modes",
            "featureids",
            "values",
            "missing_value_tracks_true",
            "truenodeids",
            "falsenodeids",
        ]
    ]
    names += [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True))


def random_machine(classes, probabilities=False, spread=1.0):
    """The attributes of an SVMClassifier over 5 features."""
    rng = np.random.default_rng(classes)
    counts, pairs = rng.integers(1, 9, classes), classes * (classes - 1) // 2
    attributes = {
        "vectors_per_class": counts.tolist(),
        "support_vectors": (spread * rng.standard_normal(counts.sum() * 5)).tolist(),
        "coefficients": rng.standard_normal((classes - 1) * counts.sum()).tolist(),
        "rho": rng.standard_normal(pairs).tolist(),
        "kernel_type": "RBF",
        "kernel_params": [0.2, 0.5, 3.0],
        "classlabels_ints": (7 - 2 * np.arange(classes)).tolist(),
    }
    scaling = {"prob_a": (-1 - rng.random(pairs)).tolist(), "prob_b": rng.standard_normal(pairs).tolist()}
    return attributes | scaling if probabilities else attributes
