"""Keyword arguments that follow from the C++ libraries' tables of options.

A function takes them as `**keywords`. A `Keywords` object checks them, and completes the function's signature
and docstring. Type checkers read `_keyword_types.py`, which `tools/keyword_types.py` writes from the tables.
"""

import enum
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from plait import _checks, _core
from plait._arrays import dtype_name
from plait._core import Options
from plait._core.bp import DecoderSettings, FitSettings, Settings
from plait._core.cluster import Sharing
from plait._core.sparse import SolverOptions

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

_Documented = TypeVar("_Documented", bound=Callable[..., Any])

_CHECKS: dict[type, Callable[[Any, str], object]] = {
    bool: _checks.flag,
    int: _checks.integer,
    float: _checks.real,
    str: _checks.text,
    np.dtype: lambda value, _: dtype_name(value),
}


class Option:
    """One row of the table of `struct`."""

    def __init__(self, struct: "type[_core._Struct]", row: _core.OptionRow) -> None:
        self.struct, self.name, self.type = struct, row.name, row.type
        self.default = None if row.when_unset else self.value_in(struct())
        self.help = f"{row.help}. By default, {row.when_unset}." if row.when_unset else f"{row.help}."
        self.choices = tuple(row.type.__members__) if issubclass(row.type, enum.Enum) else ()
        self.check = functools.partial(_checks.choice, row.type) if self.choices else _CHECKS[row.type]

    def value_in(self, values: "_core._Struct") -> Any:  # noqa: ANN401
        """The value as a user would give it."""
        value = getattr(values, self.name)
        return value.name if isinstance(value, enum.Enum) else value

    @property
    def annotation(self) -> object:
        given: Any = Literal[self.choices] if self.choices else self.type
        return (DTypeLike if given is np.dtype else given) | None


class Keywords:
    """The options of some structs, as keyword arguments. It decorates a function or class that takes them.

    Args:
        without: Options that are not offered.
        declared: Those that the function declares itself, since it takes more than the table says.
        defaults: What the signature shows in place of a table's default.
    """

    def __init__(
        self,
        *structs: "type[_core._Struct]",
        without: Collection[str] = (),
        declared: Collection[str] = (),
        **defaults: object,
    ) -> None:
        self.names = [row.name for struct in structs for row in struct.rows if row.name not in without]
        self.options = {
            row.name: Option(struct, row)
            for struct in structs
            for row in struct.rows
            if row.name in self.names and row.name not in declared
        }
        self.defaults: dict[str, Any] = {
            name: defaults.get(name, option.default) for name, option in self.options.items()
        }

    def assign(self, keywords: Mapping[str, object], *targets: "_core._Struct") -> None:
        """Checks each keyword, and sets it in the target that has it.

        None stands for the choice "none" where there is one, and otherwise leaves the target's value alone.
        """
        for name, value in keywords.items():
            if (option := self.options.get(name)) is None:
                raise TypeError(
                    f"unexpected keyword argument {name!r}; the options are {', '.join(self.names)}"
                )
            if value is None and "none" not in option.choices:
                continue
            for target in targets:
                if type(target) is option.struct:
                    setattr(target, name, option.check("none" if value is None else value, name))

    def __call__(self, documented: _Documented) -> _Documented:
        """Shows the options in place of `**keywords`, to `inspect.signature` and `help`."""
        function: Any = vars(documented).get("__init__", documented)
        signature = inspect.signature(function)
        *parameters, keywords = signature.parameters.values()
        del function.__annotations__[keywords.name]
        lines = [inspect.cleandoc(documented.__doc__ or ""), "", "Keyword Args:"]
        for name, option in self.options.items():
            function.__annotations__[name] = annotation = option.annotation
            parameters.append(
                inspect.Parameter(
                    name, inspect.Parameter.KEYWORD_ONLY, default=self.defaults[name], annotation=annotation
                )
            )
            lines.append(f"    {name}: {option.help}")
        function.__signature__ = signature.replace(parameters=parameters)
        documented.__doc__ = "\n".join(lines)
        return documented


COMPILE = Keywords(Options)
SOLVE = Keywords(SolverOptions)
SPARSE_SOLVER = Keywords(SolverOptions, Options, declared=["precond"], device=None)
APPEND_SOLVE = Keywords(SolverOptions, declared=["precond"])
INFER = Keywords(Settings)
BP_SOLVER = Keywords(Settings, Options)
DECODER = Keywords(DecoderSettings, Options, declared=["rule", "max_iter", "osd"])
FIT = Keywords(FitSettings, Options)
CLUSTER_MATRIX = Keywords(Sharing, Options)
PROPAGATION = Keywords(Settings, Options, without=["method", "schedule", "gap", "factor_marginals"])


def compile_options(keywords: Mapping[str, object]) -> Options:
    options = Options()
    COMPILE.assign(keywords, options)
    return options
