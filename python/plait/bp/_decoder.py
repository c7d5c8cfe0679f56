import os
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from plait import _checks
from plait._arrays import Array
from plait._core import Options
from plait._core import bp as _bp
from plait._errors import InputError
from plait._jit import libraries
from plait._keyword_types import BpRule, DecoderKeywords
from plait._options import DECODER, Unpack
from plait._program import Program
from plait._tensor import Tensor
from plait.bp._arguments import Numbers, numbers


@dataclass(frozen=True, eq=False)
class Decoded:
    """Each array has an axis of frames in front, even for one frame."""

    bits: Any
    """uint8 [frames, bits]."""
    satisfied: Any
    """Whether the bits give the syndrome. If not, the frame is lost."""
    iterations: Any
    posteriors: Any = None
    """Each bit's LLR as message passing left it, if the Decoder was asked for `posteriors`."""


class _Rows(NamedTuple):
    """A parity-check matrix as compressed sparse rows."""

    columns: int
    starts: Array
    bits: Array


def _rows_of(matrix: Any) -> _Rows:  # noqa: ANN401
    if isinstance(matrix, _Rows):
        return matrix
    if isinstance(matrix, (str, bytes, os.PathLike)):
        return _Rows(*_bp.read_code(_checks.path(matrix, "Decoder")))
    is_sparse = hasattr(matrix, "tocoo")
    matrix = matrix.tocoo(copy=True) if is_sparse else numbers(matrix, "H")
    if matrix.ndim != 2:
        raise InputError(f"H must be a matrix [checks, bits], not of the shape {matrix.shape}")
    if is_sparse:
        matrix.sum_duplicates()
        rows, bits, values = (array[matrix.data != 0] for array in (matrix.row, matrix.col, matrix.data))
    else:
        rows, bits = matrix.nonzero()
        values = matrix[rows, bits]
    for at in np.flatnonzero(values != 1)[:1]:
        advice = "; take it modulo 2" if float(values[at]).is_integer() else ""
        raise InputError(f"H must hold zeros and ones, but H[{rows[at]}, {bits[at]}] is {values[at]}{advice}")
    starts = np.concatenate([[0], np.bincount(rows, minlength=matrix.shape[0]).cumsum()])
    return _Rows(matrix.shape[1], starts.astype(np.int64), bits[rows.argsort(kind="stable")].astype(np.int64))


@DECODER
class Decoder:
    """A layered decoder for a sparse parity-check code. Any number of threads may call it.

    Args:
        H: The parity-check matrix [checks, bits]: SciPy's, dense, or the path of an alist or .qc file.
        rule: "min_sum", whose LLRs may have any unit, or "sum_product".
        max_iter: The most iterations. A frame stops once it meets its checks.
        osd: Decodes the frames that still fail by ordered statistics.
    """

    __module__ = "plait.bp"

    def __init__(
        self,
        H: object,
        rule: BpRule = "min_sum",
        max_iter: int = 30,
        osd: bool = False,
        **keywords: Unpack[DecoderKeywords],
    ) -> None:
        settings, options = _bp.DecoderSettings(), Options()
        settings.rule = _checks.choice(_bp.Rule, rule, "rule")
        settings.max_iter = _checks.integer(max_iter, "max_iter")
        settings.osd = _checks.flag(osd, "osd")
        DECODER.assign(keywords, settings, options)
        self._rows = _rows_of(H)
        self._core = _bp.make_decoder(*self._rows, settings, options)
        self._arguments = {"rule": rule, "max_iter": max_iter, "osd": osd, **keywords}

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of checks and of bits."""
        return len(self._rows.starts) - 1, self._rows.columns

    def nonzero(self) -> tuple[Array, Array]:
        """The rows and the columns of the matrix's ones."""
        return np.repeat(np.arange(self.shape[0]), np.diff(self._rows.starts)), self._rows.bits.copy()

    def decode(self, llr: Numbers, syndrome: Numbers | None = None) -> Decoded:
        """Decodes a batch. Each frame gets what it would get alone.

        Args:
            llr: log P(0) / P(1), as [frames, bits], or as [bits] for all frames. It is 0 for a punctured bit,
                and infinite for a known one.
            syndrome: Zeros and ones, as [frames, checks], or as [checks] for all frames. By default, zeros.
        """
        if libraries.is_traced(llr, syndrome):
            parities = None if syndrome is None else libraries.to_tensor(syndrome)
            tensors = self.append(libraries.destination()[1], libraries.to_tensor(llr), parities)
            return Decoded(**{name: libraries.from_tensor(tensor) for name, tensor in tensors.items()})
        given = None if syndrome is None else numbers(syndrome, "syndrome")
        return Decoded(*self._core.decode(numbers(llr, "llr"), given))

    def append(self, program: Program, llr: Tensor, syndrome: Tensor | None = None) -> dict[str, Tensor]:
        """Appends decoding to `program`, and returns the fields of Decoded by their names."""
        results = Program._check(program, "program")._append(
            self._core.append,
            Tensor._check(llr, "llr"),
            None if syndrome is None else Tensor._check(syndrome, "syndrome"),
        )
        return {name: Tensor._of(tensor, program._lock) for name, tensor in results.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "rows": tuple(self._rows), "arguments": self._arguments}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise InputError("this Decoder was pickled by a later version of Plait")
        Decoder.__init__(self, _Rows(*state["rows"]), **state["arguments"])
