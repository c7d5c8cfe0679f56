"""The receiver of examples/receiver, glued from SciPy's CG, ONNX Runtime and NumPy.

It is the same algorithm, in single precision. Patterns, index tables and the session are made once, and
no Python loop runs over carriers, bits or checks.
"""

from collections.abc import Callable

import numpy as np
import onnxruntime
import scipy.sparse
import scipy.sparse.linalg

from bench.harness import Array
from bench.radio_example import radio, receiver

NAME = "SciPy+ORT"

_N, _REACH, _UNIT = radio.CARRIERS, radio.REACH, np.float32(radio.UNIT)
_HEIGHT = 2 * _REACH + 1
_DOUBT = 0.01


def version() -> str:
    return f"{scipy.__version__} and {onnxruntime.__version__}"


class _Equaliser:
    def __init__(self) -> None:
        band = abs(np.subtract.outer(range(_N), range(_N))) < _HEIGHT
        self._matrix = scipy.sparse.csr_array(band.astype(np.complex64))
        self._coupling = scipy.sparse.csr_array(band.astype(np.float32))
        rows, columns = np.nonzero(band)
        self._diagonal = np.flatnonzero(rows == columns)
        # Where each entry lies among the upper diagonals, or among their conjugates.
        self._places = (abs(rows - columns) + _HEIGHT * (rows > columns)) * _N + np.minimum(rows, columns)
        self._diagonals = np.zeros((2, _HEIGHT, _N), np.complex64)
        self._windows = np.add.outer(range(_N), range(_HEIGHT))
        self._inverse = np.ones(_N, np.float32)
        self._jacobi = scipy.sparse.linalg.LinearOperator((_N, _N), lambda r: self._inverse * r, dtype="F")

    def take(self, channel: Array, received: Array, noise: np.float32) -> None:
        upper, lower = self._diagonals
        for shift in range(_HEIGHT):
            np.vecdot(
                channel[: _N - shift, shift:],
                channel[shift:, : _HEIGHT - shift],
                out=upper[shift, : _N - shift],
            )
        np.conjugate(upper, out=lower)
        self._matrix.data = self._diagonals.take(self._places)
        self._matched = np.vecdot(channel, received.take(self._windows))
        self._gain, self._noise = upper[0].real.copy(), noise
        self._coupling.data = abs(self._matrix.data) ** 2
        self._coupling.data[self._diagonal] = 0

    def __call__(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The features, and the log odds of each bit."""
        load = self._noise / variance
        diagonal = self._gain + load
        self._matrix.data[self._diagonal] = self._gain
        unexplained = self._matched - self._matrix @ mean
        self._matrix.data[self._diagonal] = diagonal
        self._inverse = 1 / diagonal
        step, _ = scipy.sparse.linalg.cg(self._matrix, unexplained, rtol=receiver.CG_RTOL, M=self._jacobi)
        estimate = (mean + step * (diagonal / self._gain)).view(np.float32).reshape(_N, 2)

        size, snr = abs(estimate), self._gain / self._noise
        interference = self._coupling @ self._inverse / self._gain
        doubt = self._coupling @ variance / self._gain**2
        level = 2 * _UNIT - size
        features = np.empty((9, _N, 2), np.float32)
        features[0], features[1], features[2] = size, abs(level), size[:, ::-1]
        features[3, :, 0], features[5, :, 0] = np.log(snr), interference
        features[6, :, 0], features[7, :, 0] = np.log(interference + 0.01), np.log(doubt + 0.001)
        features[3:8, :, 1] = features[3:8, :, 0]
        features[4], features[8] = np.log(self._noise), variance.sum() / _N

        log_odds = np.empty((_N, 2, 2), np.float32)
        log_odds[:, :, 0] = 2 * estimate - np.minimum(np.maximum(estimate, -2 * _UNIT), 2 * _UNIT)
        log_odds[:, :, 1] = level
        log_odds *= (4 * _UNIT * snr)[:, None, None]
        return features.reshape(9, -1).T.copy(), log_odds.reshape(-1, 2)


class _Decoder:
    """Layered sum-product by the tanh rule, on halves of log odds. Each layer holds every bit once."""

    def __init__(self) -> None:
        self._checks = np.ascontiguousarray(radio.parity_checks().T)
        self._layers = [np.ascontiguousarray(layer) for layer in np.hsplit(self._checks, 3)]

    def __call__(self, log_odds: Array) -> tuple[Array, bool]:
        """The beliefs, and whether they meet the checks."""
        beliefs = log_odds.ravel() / 2
        messages = np.zeros((3, *self._layers[0].shape), np.float32)
        for _ in range(receiver.BP_ITERATIONS):
            for layer, sent in zip(self._layers, messages, strict=True):
                told = beliefs.take(layer) - sent
                heard = np.tanh(told)
                heard += 1e-20  # never zero
                np.arctanh(np.multiply.reduce(heard) * 0.9999998 / heard, out=sent)
                beliefs[layer] = told + sent
            if not np.bitwise_xor.reduce(beliefs.take(self._checks) < 0).any():
                return beliefs, True
        return beliefs, False


def _remap(beliefs: Array) -> tuple[Array, Array]:
    soft = np.tanh(beliefs)
    sign, level = soft[0::2], soft[1::2]
    mean = _UNIT * sign * (2 - level)
    spread = _UNIT**2 * (5 - 4 * level) - mean**2
    return mean.view(np.complex64), spread[0::2] + spread[1::2] + _DOUBT


def radio_receiver(threads: int) -> Callable[[radio.Frames], tuple[Array, Array]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(receiver.NETWORK, options, providers=["CPUExecutionProvider"])
    equalise, decode = _Equaliser(), _Decoder()
    nothing_known = np.zeros(_N, np.complex64), np.ones(_N, np.float32)

    def receive(frames: radio.Frames) -> tuple[Array, Array]:
        bits, rounds = np.zeros_like(frames.bits), np.zeros(len(frames.bits), np.int32)
        for i, frame in enumerate(zip(frames.channel, frames.received, frames.noise, strict=True)):
            equalise.take(*frame)
            prior = nothing_known
            while True:
                features, log_odds = equalise(*prior)
                beliefs, is_satisfied = decode(log_odds * session.run(None, {"features": features})[0])
                bits[i] = beliefs < 0
                rounds[i] += 1
                if rounds[i] == receiver.ROUNDS or is_satisfied:
                    break
                prior = _remap(beliefs)
        return bits, rounds

    return receive
