"""A jitted function, and its cache of plans."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from plait import _core
from plait._core import jit as extension
from plait._engine import Engine, StepProfile
from plait._errors import InputError
from plait._jit import trees
from plait._jit.binding import Variant, trace_call
from plait._jit.signature import Call, describe
from plait._jit.trace import ACTIVE
from plait._keyword_types import CompileKeywords
from plait._options import COMPILE, Unpack, compile_options

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Variants = tuple[Variant, ...]

# The plans for one signature differ by the floats that Python has looked at, and are tried in turn.
_MOST_VARIANTS = 64
# The plans' own memory is bounded in bytes. This bounds the objects that signatures keep alive.
_MOST_SIGNATURES = 512


class Jitted(Generic[_Parameters, _Result]):
    """A function that is traced and compiled for each new signature. Any number of threads may call it."""

    def __init__(self, function: Callable[_Parameters, _Result], keywords: CompileKeywords) -> None:
        if not callable(function):
            raise InputError(f"jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._keywords = function, keywords
        self._plans = extension.Plans.of(compile_options(keywords))
        self._variants: dict[object, _Variants] = {}
        self._compiling = _core.Lock(is_reentrant=True)

    def __call__(self, *arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
        if ACTIVE.get() is not None:
            return self._function(*arguments, **keywords)
        result: _Result = self._plans.call(
            self._variants, describe, self._compile_variant, arguments, keywords
        )
        return result

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is pickled by its name. Plans are never pickled."""
        name = getattr(self, "__qualname__", "")
        is_named = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_named else (Jitted, (self._function, self._keywords))

    def __get__(self, instance: object, owner: object = None) -> Any:  # noqa: ANN401
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<plait.jit of {self._function!r}>"

    def compile(self, *arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> Engine:
        """An Engine to describe, profile or run, whose inputs are bound to these arguments.

        Its ports are "input0" and "output0" and so on. The outputs are bound to new arrays.
        """
        call = Call(arguments, keywords)
        binding, trace = trace_call(self._function, call)
        tape = binding.tape
        engine = Engine(trace.graph, trace.scope.program, **self._keywords)
        for port, array in zip(engine.inputs, call.inputs + tape.arrays(tape.values), strict=True):
            engine.bind_input(port.name, array)
        for port in engine.outputs:
            engine.bind_output(port.name, np.zeros(port.shape, port.dtype))
        return engine

    def profile(self, *arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> list[StepProfile]:
        """Times each step of a run on these arguments. A step's label is a file and a line of your code."""
        engine = self.compile(*arguments, **keywords)
        engine.run()  # the first run also maps the memory
        return engine.profile()

    def _compile_variant(
        self, signature: object, tried: _Variants, structures: tuple[Any, ...], leaves: tuple[Any, ...]
    ) -> _Variants:
        """The variants to try next, for a call that none of those `tried` suits."""
        with self._compiling:
            known = self._variants.get(signature, ())
            if any(variant not in tried and not variant.plan.is_dropped() for variant in known):
                return known  # another thread has just compiled one
            rest = iter(leaves)
            arguments = tuple(trees.unflatten(each, rest) for each in structures[:-1])
            keywords = {} if structures[-1] is ... else trees.unflatten(structures[-1], rest)
            binding, trace = trace_call(self._function, Call(arguments, keywords))
            plan = self._plans.compile(trace.graph._core, trace.scope.program._core)
            self._remember(signature, binding.variant(plan))
        return (binding.variant(plan, is_traced_call=True),)

    def _remember(self, signature: object, newest: Variant) -> None:
        # Callers read these without the lock, so they are replaced and never changed.
        cache = {
            key: kept
            for key, variants in list(self._variants.items())[-_MOST_SIGNATURES:]
            if (kept := tuple(variant for variant in variants if not variant.plan.is_dropped()))
        }
        cache[signature] = (newest, *cache.pop(signature, ()))[:_MOST_VARIANTS]
        self._variants = cache


@overload
def jit(
    function: Callable[_Parameters, _Result], **keywords: Unpack[CompileKeywords]
) -> Jitted[_Parameters, _Result]: ...
@overload
def jit(
    function: None = None, **keywords: Unpack[CompileKeywords]
) -> Callable[[Callable[_Parameters, _Result]], Jitted[_Parameters, _Result]]: ...
@COMPILE
def jit(function: Any = None, **keywords: Unpack[CompileKeywords]) -> Any:
    """Compiles a function that is written with NumPy. It serves as a decorator too, with or without options.

    The function is traced for each new signature: the shapes and types of its arrays, and the values of its
    ints, strings and other objects. Whatever else it reads, such as a global array, is fixed then.
    Inside another jitted function it becomes a part of that one's program, under that one's options.
    """
    if function is None:
        return functools.partial(Jitted, keywords=keywords)
    return Jitted(function, keywords)
