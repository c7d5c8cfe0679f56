"""Trains the receiver's network, in seconds, and writes it as ONNX. It needs NumPy and onnx.

The network sees nine features of an axis of a symbol, and says how far to trust each of its two bits.
usage: python train_network.py [FILE.onnx]
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import radio
from onnx import helper, numpy_helper
from radio import Array
from receiver import NETWORK, Receiver, Stages

FEATURES, HIDDEN = 9, 32
SNRS_DB, FRAMES = (10, 12, 14), 200
STEPS, BATCH, RATE = 3000, 512, 0.01


def collect(network: Path | None, rng: np.random.Generator) -> tuple[Array, Array]:
    """The features in every round of many frames, and the log odds that each bit is what was sent."""
    seen: list[Array] = []
    sent: list[Array] = []
    receiver = Receiver(Stages(network=network), watch=seen.append)
    for snr_db in SNRS_DB:
        frames = radio.transmit(FRAMES, snr_db, rng)
        _, rounds = receiver(frames)
        sent.append(np.repeat(frames.bits, rounds, axis=0).reshape(-1, 2))
    table = np.concatenate(seen)
    return table[:, :FEATURES], np.where(np.concatenate(sent), -table[:, FEATURES:], table[:, FEATURES:])


def fit(features: Array, log_odds: Array, rng: np.random.Generator) -> list[Array]:
    """Minimises the cross-entropy of the corrected bits, by Adam."""
    centre, scale = features.mean(axis=0), features.std(axis=0)
    features = (features - centre) / scale
    shapes = [(FEATURES, HIDDEN), (HIDDEN,), (HIDDEN, 2), (2,)]
    weights = w1, b1, w2, b2 = [0.1 * rng.standard_normal(shape, np.float32) for shape in shapes]
    moments = [np.zeros((2, *shape), np.float32) for shape in shapes]
    for step in range(STEPS):
        batch = rng.integers(len(features), size=BATCH)
        x = features[batch]
        hidden = np.maximum(x @ w1 + b1, 0)
        corrected = log_odds[batch] * np.exp(hidden @ w2 + b2)
        slope = corrected * (np.tanh(corrected / 2) - 1) / (2 * BATCH)
        hidden_slope = (slope @ w2.T) * (hidden > 0)
        slopes = [x.T @ hidden_slope, hidden_slope.sum(axis=0), hidden.T @ slope, slope.sum(axis=0)]
        for weight, gradient, (mean, square) in zip(weights, slopes, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            weight -= RATE * (1 - step / STEPS) * mean / (np.sqrt(square) + 1e-8)
    return [w1 / scale[:, None], b1 - centre / scale @ w1, w2, b2]


def to_onnx(weights: list[Array]) -> onnx.ModelProto:
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["features", "w1", "b1"], ["sums"], "hidden layer"),
            helper.make_node("Relu", ["sums"], ["hidden"], "relu"),
            helper.make_node("Gemm", ["hidden", "w2", "b2"], ["logs"], "output layer"),
            helper.make_node("Exp", ["logs"], ["trust"], "trust"),
        ],
        "trust",
        [helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["axes", FEATURES])],
        [helper.make_tensor_value_info("trust", onnx.TensorProto.FLOAT, ["axes", 2])],
        list(map(numpy_helper.from_array, weights, ["w1", "b1", "w2", "b2"])),
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def main() -> None:
    path = Path(sys.argv[1]) if len(sys.argv) > 1 else NETWORK
    rng = np.random.default_rng(0)
    # The network changes what later rounds see, so it is trained a second time with itself in the loop.
    for network in (None, path):
        onnx.save(to_onnx(fit(*collect(network, rng), rng)), path)
    print("wrote", path)


if __name__ == "__main__":
    main()
