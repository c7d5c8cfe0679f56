"""The radio receiver of examples/receiver, one frame after another, beside the same one glued in Python."""

import functools
from collections.abc import Callable

import numpy as np

from bench import peers
from bench.harness import Array, Table, race
from bench.radio_example import radio, receiver

ROWS = {"receiver-12.5dB": 12.5, "receiver-16dB": 16.0}
TIMED_FRAMES = 100
COUNTED_FRAMES = 1000
# Rounding may tip a frame that is on the edge.
MOST_DISPUTED = 0.005


def decoded_bits(receive: Callable[[radio.Frames], tuple[Array, Array]], frames: radio.Frames) -> Array:
    return receive(frames)[0]


def run(rows: list[str], threads: int) -> bool:
    others = peers.able_to("radio_receiver")
    receivers = [receiver.Receiver(threads=threads), *(peer.radio_receiver(threads) for peer in others)]
    table = Table("radio frame (us)", threads, ["Plait", *(peer.NAME for peer in others)])
    for name in rows:
        rng = np.random.default_rng(1)
        timed, counted = (radio.transmit(count, ROWS[name], rng) for count in (TIMED_FRAMES, COUNTED_FRAMES))
        times, _ = race([functools.partial(decoded_bits, receive, timed) for receive in receivers])
        lost = [counted.lost(decoded_bits(receive, counted)) for receive in receivers]
        counts = " and ".join(str(frames.sum()) for frames in lost)
        note = f"{TIMED_FRAMES / times[0]:.0f} frames/s; lost {counts} of {COUNTED_FRAMES}"
        # The difference is then about the root of the share of frames that only one receiver has lost.
        decoded = [~frames for frames in lost]
        table.add(
            name, [1e6 * seconds / TIMED_FRAMES for seconds in times], decoded, MOST_DISPUTED**0.5, note
        )
    table.summarize()
    return table.agreed
