"""`jax.jit`, which sizes its pool of threads by the cores that the process may use."""

import functools
from collections.abc import Callable
from types import SimpleNamespace

import jax
import jax.scipy.special

from bench.array_programs import Function, Tensor

NAME = "JAX"


def version() -> str:
    return str(jax.__version__)


def _iterate(step: Function, state: Tensor, times: int) -> Tensor:
    return jax.lax.fori_loop(0, times, lambda _, state: step(state), state)


def array_compiler(threads: int) -> Callable[[Function], Function]:
    jax.devices()  # starts its back end, which is no part of a job
    library = SimpleNamespace(**vars(jax.numpy), iterate=_iterate, erf=jax.scipy.special.erf)
    return lambda function: jax.jit(functools.partial(function, library))
