"""The options' types, for type checkers. Do not edit: tools/keyword_types.py writes this."""

from typing import Literal, TypedDict

from numpy.typing import DTypeLike

Math = Literal["strict", "fast", "reduced"]
SparseMethod = Literal["auto", "cg", "minres", "bicgstab", "gmres", "lsqr", "direct"]
SparsePrecond = Literal["auto", "none", "jacobi", "ic0", "ilu0", "amg", "schur"]
BpTask = Literal["mar", "map", "pr"]
BpMethod = Literal["auto", "bp", "exact", "brute", "trws"]
BpSchedule = Literal["colored", "parallel"]
ClusterPartition = Literal["auto", "blocks", "metis"]
BpRule = Literal["min_sum", "sum_product"]
BpScale = Literal["potentials", "logs", "costs"]


class CompileKeywords(TypedDict, total=False):
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None


class SolveKeywords(TypedDict, total=False):
    method: SparseMethod | None
    precond: SparsePrecond | None
    rtol: float | None
    atol: float | None
    max_iter: int | None
    restart: int | None


class SparseSolverKeywords(TypedDict, total=False):
    method: SparseMethod | None
    rtol: float | None
    atol: float | None
    max_iter: int | None
    restart: int | None
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None


class AppendSolveKeywords(TypedDict, total=False):
    method: SparseMethod | None
    rtol: float | None
    atol: float | None
    max_iter: int | None
    restart: int | None


class InferKeywords(TypedDict, total=False):
    task: BpTask | None
    method: BpMethod | None
    dtype: DTypeLike | None
    factor_marginals: bool | None
    schedule: BpSchedule | None
    damping: float | None
    tol: float | None
    max_iter: int | None
    iterations: int | None
    gap: float | None


class BpSolverKeywords(TypedDict, total=False):
    task: BpTask | None
    method: BpMethod | None
    dtype: DTypeLike | None
    factor_marginals: bool | None
    schedule: BpSchedule | None
    damping: float | None
    tol: float | None
    max_iter: int | None
    iterations: int | None
    gap: float | None
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None


class DecoderKeywords(TypedDict, total=False):
    osd_order: int | None
    scale: float | None
    posteriors: bool | None
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None


class FitKeywords(TypedDict, total=False):
    prior: float | None
    tol: float | None
    max_iter: int | None
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None


class ClusterMatrixKeywords(TypedDict, total=False):
    partition: ClusterPartition | None
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None


class PropagationKeywords(TypedDict, total=False):
    task: BpTask | None
    dtype: DTypeLike | None
    damping: float | None
    tol: float | None
    max_iter: int | None
    iterations: int | None
    device: str | None
    threads: int | None
    math: Math | None
    max_memory: int | None
