"""Factor graphs: belief propagation and exact inference."""

from plait.bp._decoder import Decoded, Decoder
from plait.bp._factor_graph import ExactCost, FactorGraph, read, write_bif
from plait.bp._result import STATUSES, Result
from plait.bp._result_file import write_uai
from plait.bp._solver import Solver, append

__all__ = [
    "STATUSES",
    "Decoded",
    "Decoder",
    "ExactCost",
    "FactorGraph",
    "Result",
    "Solver",
    "append",
    "read",
    "write_bif",
    "write_uai",
]
