"""A model that generates tokens keeps float32 weights in 16 bits, where that changes none of them."""

import numpy as np
import pytest
from onnx_models import Net, node, noise

DEPTH, COLUMNS = 150, 200
WEIGHTS = noise(DEPTH, COLUMNS)


def as_bfloat16(x):
    return (x.view(np.uint32) & 0xFFFF0000).view(np.float32)


def as_float16(x):
    return x.astype(np.float16).astype(np.float32)


def with_last(x, value):
    x = x.copy()
    x[-1, -1] = value
    return x


def load(folder, weights, cache="past_key_values.0.key", is_transposed=False):
    nodes = [node("Gemm", ["x", "w"], ["y"], transB=int(is_transposed)), node("Neg", [cache], ["present"])]
    inputs = {"x": noise(3, DEPTH), cache: noise(3)}
    shapes = {"x": ["tokens", DEPTH], cache: ["seen"]}
    stored = weights.T.copy() if is_transposed else weights
    return Net(nodes, inputs, {"w": stored}, ("y", "present"), shapes=shapes).load(folder), inputs


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    ("weights", "is_halved"),
    [
        (as_bfloat16(WEIGHTS), True),
        (with_last(as_bfloat16(WEIGHTS), 2.0**100), True),
        (as_float16(WEIGHTS), True),
        (with_last(as_float16(WEIGHTS), 2.0**-24), True),
        (with_last(as_float16(WEIGHTS), 2.0**-25), False),
        (with_last(as_float16(WEIGHTS), 2.0**16), False),
        (with_last(as_bfloat16(WEIGHTS), 1 + 2.0**-23), False),
        (WEIGHTS, False),
    ],
)
def test_every_weight_keeps_its_value(tmp_path, weights, is_halved, is_transposed):
    model, inputs = load(tmp_path, weights, is_transposed=is_transposed)
    assert ("encoded matmul" in model.compile(inputs).describe()) == is_halved
    rows = np.eye(DEPTH, dtype=np.float32)
    np.testing.assert_array_equal(model.run(inputs | {"x": rows[-1:]})["y"], weights[-1:])
    np.testing.assert_array_equal(model.run(inputs | {"x": rows})["y"], weights)


def test_other_models_keep_float32_panels(tmp_path):
    model, inputs = load(tmp_path, as_bfloat16(WEIGHTS), cache="history")
    assert "encoded matmul" not in model.compile(inputs).describe()
