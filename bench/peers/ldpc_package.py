"""Roffe's `ldpc`, which decodes a frame at a time on one thread."""

from collections.abc import Callable
from importlib import metadata

import numpy as np
import scipy.sparse
import scipy.special
from ldpc.bp_decoder import BpDecoder
from ldpc.bposd_decoder import BpOsdDecoder

from bench.harness import Array, Work

NAME = "ldpc"


def version() -> str:
    return metadata.version("ldpc")


def min_sum(matrix: scipy.sparse.csr_matrix, llr: Array, max_iter: int) -> Work:
    """It takes hard decisions and their chances of being wrong. Finding those is not timed."""
    decoder = BpDecoder(
        matrix, error_rate=0.1, max_iter=max_iter, bp_method="minimum_sum", ms_scaling_factor=0.8125
    )
    frames = list(zip((llr < 0).astype(np.uint8), scipy.special.expit(-abs(llr.astype(float))), strict=True))

    def decode(received: Array, chances: Array) -> Array:
        decoder.update_channel_probs(chances)
        return np.asarray(decoder.decode(received))

    return lambda: np.array([decode(*frame) for frame in frames])


def ordered_statistics(
    matrix: scipy.sparse.csr_matrix, llr: Array, max_iter: int, order: int
) -> Callable[[Array], Array]:
    """From syndromes to bits. Order 0 is its quickest; any other is a combination sweep."""
    decoder = BpOsdDecoder(
        matrix,
        error_channel=scipy.special.expit(-llr).tolist(),
        max_iter=max_iter,
        bp_method="minimum_sum",
        ms_scaling_factor=0.625,
        osd_method="osd_cs" if order else "osd_0",
        osd_order=order,
    )
    return lambda syndromes: np.array([decoder.decode(syndrome) for syndrome in syndromes])
