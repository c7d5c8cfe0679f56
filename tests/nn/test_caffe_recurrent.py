"""The recurrent layers, against NumPy."""

import itertools

import numpy as np
import pytest
from caffe_models import check, one, sigmoid
from onnx_models import DEVICES, floats, noise

every_device = pytest.mark.parametrize("device", DEVICES)


def lstm_step(cell, gates, marker):
    i, f, o, g = np.split(gates, 4, -1)
    cell = marker * sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(cell), cell


@every_device
@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
@pytest.mark.parametrize(("has_fixed", "exposes"), list(itertools.product([False, True], repeat=2)))
def test_recurrent_layers(kind, has_fixed, exposes, device, tmp_path):
    rows = 12 if kind == "LSTM" else 3
    inputs = {"x": noise(5, 2, 2, 2), "cont": floats([0, 1], [1, 1], [1, 0], [0, 1], [1, 1])}
    blobs = [noise(rows, 4), noise(rows)]
    drive = inputs["x"].reshape(5, 2, 4) @ blobs[0].T + blobs[1]
    if has_fixed:
        inputs["fixed"] = noise(2, 6)
        blobs.append(noise(rows, 6))
        drive += inputs["fixed"] @ blobs[2].T
    feedback = noise(rows, 3)
    names = ["h", "c"] if kind == "LSTM" else ["h"]
    h, c = noise(2, 2, 3) if exposes else np.zeros((2, 2, 3))
    if exposes:
        inputs |= {f"first_{name}": state[None] for name, state in zip(names, [h, c], strict=False)}

    history = []
    for term, marker in zip(drive, inputs["cont"][..., None], strict=True):
        gates = term + (marker * h) @ feedback.T
        h, c = lstm_step(c, gates, marker) if kind == "LSTM" else (np.tanh(gates), c)
        history.append(h)
    y, blobs = np.array(history), [*blobs, feedback]
    if kind == "RNN":
        blobs += [noise(3, 3).T, -noise(3)]
        y = np.tanh(y @ blobs[-2].T + blobs[-1])

    tops = ["y", *names] if exposes else ["y"]
    net = one(
        kind, "recurrent", f"num_output: 3 expose_hidden: {exposes}", *blobs, tops=" ".join(tops), **inputs
    )
    check(net, [y, h[None], c[None]][: len(tops)], tmp_path, device=device)


def test_a_long_sequence_is_a_loop(tmp_path):
    steps = 5000
    x, markers = noise(steps, 1, 2), np.ones((steps, 1), np.float32)
    weights, bias, feedback = noise(4, 2), noise(4), noise(4, 1)
    h, c, history = np.zeros(1), np.zeros(1), []
    for term in x @ weights.T + bias:
        h, c = lstm_step(c, term + h @ feedback.T, 1)
        history.append(h)
    net = one("LSTM", "recurrent", "num_output: 1", weights, bias, feedback, x=x, cont=markers)
    check(net, [np.array(history)], tmp_path)


def test_lstm_unit(tmp_path):
    cell, gates, markers = noise(1, 2, 3), noise(1, 2, 12), floats([1, 0])
    h, c = lstm_step(cell, gates, markers[..., None])
    check(one("LSTMUnit", tops="c h", cell=cell, gates=gates, cont=markers), [c, h], tmp_path)
