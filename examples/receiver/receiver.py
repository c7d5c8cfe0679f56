"""An iterative radio receiver as one program: a sparse solve, a network, an LDPC decoder and codelets.

While parity fails, up to four times, it equalises by CG, corrects the bits' likelihoods with a network,
decodes, and turns what it now believes into soft symbols for the next round.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import radio
from numpy.typing import DTypeLike
from radio import BITS, CARRIERS, REACH, UNIT, Array

import plait
from plait import Graph, Program, Tensor

NETWORK = Path(__file__).with_name("trust.onnx")
ROUNDS = 4
CG_RTOL = 1e-2
BP_ITERATIONS = 10
AXES = (CARRIERS, 2)  # the real and imaginary parts of each symbol


@dataclass(frozen=True)
class Stages:
    """What can be switched off."""

    equaliser: bool = True
    network: Path | None = NETWORK
    decoder: bool = True
    rounds: int = ROUNDS


class Channel:
    """Takes in a frame, and holds its normal equations."""

    def __init__(self, graph: Graph, program: Program) -> None:
        taps = variable(graph, "channel", (CARRIERS, 2 * REACH + 1, 2))
        received = variable(graph, "received", (CARRIERS + 2 * REACH, 2))
        self.noise = variable(graph, "noise", ())
        for stream, tensor in {"channel": taps, "received": received, "noise": self.noise}.items():
            program.receive(stream, tensor)

        band = abs(np.subtract.outer(range(CARRIERS), range(CARRIERS))) <= 2 * REACH
        gram = variable(graph, "gram", (band.sum(), 2))
        coupling = variable(graph, "coupling", band.sum())
        self.matched = variable(graph, "matched", AXES)
        self.gain = variable(graph, "gain", (CARRIERS, 1))
        fields = {"gram": gram, "coupling": coupling, "matched": self.matched, "gain": self.gain}
        execute(graph, program, "Correlate", channel=taps, received=received, **fields)

        # The patterns are compiled once. The values are each frame's own.
        self.gram, self.coupling = (
            plait.sparse.as_operator(graph, program, plait.sparse.Matrix(band, dtype=dtype), values)
            for dtype, values in [(np.complex64, gram), (np.float32, coupling)]
        )


class Symbols:
    """What the receiver believes of the symbols before a round: at first, nothing."""

    def __init__(self, graph: Graph, program: Program, channel: Channel) -> None:
        self.mean = variable(graph, "mean", AXES)
        self.variance = variable(graph, "variance", (CARRIERS, 1))
        self.unexplained = variable(graph, "unexplained", AXES)
        program.copy(graph.constant(np.zeros(AXES, np.float32)), self.mean)
        program.copy(graph.constant(np.ones(CARRIERS, np.float32)), self.variance)
        program.copy(channel.matched, self.unexplained)


def variable(graph: Graph, name: str, shape: int | tuple[int, ...], dtype: DTypeLike = np.float32) -> Tensor:
    tensor = graph.variable(dtype, shape, name)
    graph.map_linearly(tensor, 32)  # tiles matter only to the device "model"
    return tensor


def execute(graph: Graph, program: Program, codelet: str, **fields: Tensor) -> None:
    vertices = graph.compute_set(codelet)
    vertices.add(codelet, **{name: tensor.flatten() for name, tensor in fields.items()}).set_tile(0)
    program.execute(vertices)


def equalise(
    graph: Graph, p: Program, channel: Channel, prior: Symbols, by_cg: bool
) -> tuple[Tensor, Tensor]:
    """Returns an estimate of each axis [288, 1], and nine features [288, 9] that tell how good it is."""
    # The least mean square error is at mean + step, where (H'H + noise / variance) step = H'(y - H mean).
    load = p.div(channel.noise, prior.variance)
    inverse = p.div(1, p.add(channel.gain, load))
    step = p.mul(inverse, prior.unexplained)
    if by_cg:
        step = plait.sparse.append_solve(
            graph,
            p,
            lambda into, x: into.add(channel.gram(into, x), into.mul(load, x)),
            prior.unexplained,
            method="cg",
            precond=lambda into, r: into.mul(inverse, r),
            rtol=CG_RTOL,
        ).x
    # Dividing by the share that the signal has in its own step takes the symbol's prior out again.
    share = p.mul(channel.gain, inverse)
    estimate = p.add(prior.mean, p.div(step, share))
    # None may tell what the decoder believes of the symbol itself, which it would then hear twice.
    snr = p.div(channel.gain, channel.noise)
    interference = p.div(channel.coupling(p, inverse), channel.gain)
    doubt = p.div(channel.coupling(p, prior.variance), p.mul(channel.gain, channel.gain))
    features = [
        p.abs(estimate),
        p.abs(p.sub(p.abs(estimate), 2 * UNIT)),
        p.abs(estimate.flip(1)),
        p.log(snr),
        p.log(channel.noise),
        interference,
        p.log(p.add(interference, 0.01)),
        p.log(p.add(doubt, 0.001)),
        p.reduce("mean", prior.variance),
    ]
    table = plait.concat([feature.broadcast_to(AXES)[None] for feature in features], 0)
    return estimate, table.reshape((len(features), -1)).T


def demap(p: Program, channel: Channel, estimate: Tensor) -> Tensor:
    """The log odds of 0 for the two bits of each axis, if all interference were gone."""
    sign = p.sub(p.mul(estimate, 2), p.clamp(estimate, -2 * UNIT, 2 * UNIT))
    level = p.sub(2 * UNIT, p.abs(estimate))
    scale = p.div(p.mul(channel.gain, 4 * UNIT), channel.noise)
    return plait.concat([p.mul(scale, bit).reshape((-1, 1)) for bit in (sign, level)], 1)


def decode(p: Program, log_odds: Tensor, iterations: int) -> dict[str, Tensor]:
    """The next round needs true probabilities, which sum-product gives and min-sum does not."""
    matrix = np.zeros((len(radio.parity_checks()), BITS), bool)
    np.put_along_axis(matrix, radio.parity_checks(), True, axis=1)
    decoder = plait.bp.Decoder(matrix, "sum_product", iterations, posteriors=True)
    return decoder.append(p, log_odds.flatten())


class Receiver:
    """Compiled once. A frame is then one run, which allocates nothing.

    Args:
        watch: Is given the features and the uncorrected log odds of each round, side by side.
    """

    def __init__(
        self,
        stages: Stages = Stages(),
        device: str = "cpu",
        threads: int | None = None,
        watch: Callable[[Array], object] | None = None,
    ) -> None:
        graph, frame, attempt, feed_back = Graph(), Program(), Program(), Program()
        graph.add_codelets(Path(__file__).with_name("codelets.cpp"), flags=[f"-D{REACH=}", f"-D{UNIT=}"])
        channel = Channel(graph, frame)
        prior = Symbols(graph, frame, channel)
        rounds = variable(graph, "rounds", (), np.int32)
        frame.copy(graph.constant(np.zeros((), np.int32)), rounds)

        estimate, features = equalise(graph, attempt, channel, prior, stages.equaliser)
        log_odds = demap(attempt, channel, estimate)
        if watch:
            attempt.send(plait.concat([features, log_odds], 1), "watch")
        if stages.network:
            trust = plait.load(stages.network).append(graph, attempt, {"features": features})["trust"]
            log_odds = attempt.mul(log_odds, trust)
        decoded = decode(attempt, log_odds, BP_ITERATIONS if stages.decoder else 0)
        attempt.copy(attempt.add(rounds, 1), rounds)
        again = attempt.logical_and(
            attempt.logical_not(decoded["satisfied"]), attempt.less(rounds, stages.rounds)
        )

        ones = feed_back.sigmoid(feed_back.neg(decoded["posteriors"]))
        execute(graph, feed_back, "Remap", ones=ones, mean=prior.mean, variance=prior.variance)
        explained = channel.gram(feed_back, prior.mean)
        feed_back.copy(feed_back.sub(channel.matched, explained), prior.unexplained)

        frame.repeat_while(attempt, again, feed_back)
        frame.send(decoded["bits"], "bits")
        frame.send(rounds, "rounds")
        self.engine = plait.Engine(graph, frame, device=device, threads=threads)
        if watch:
            self.engine.connect("watch", watch)

    def connect(self, frames: radio.Frames) -> tuple[Array, Array]:
        """Makes each run take the next frame. Returns the arrays that get its bits and its rounds."""
        bits, rounds = np.zeros_like(frames.bits), np.zeros(len(frames.bits), np.int32)
        self.engine.connect("received", frames.received.view(np.float32))
        self.engine.connect("channel", frames.channel.view(np.float32))
        self.engine.connect("noise", frames.noise)
        self.engine.connect("bits", bits)
        self.engine.connect("rounds", rounds)
        return bits, rounds

    def __call__(self, frames: radio.Frames) -> tuple[Array, Array]:
        bits, rounds = self.connect(frames)
        for _ in rounds:
            self.engine.run()
        return bits, rounds
