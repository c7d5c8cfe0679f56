from collections.abc import Callable
from typing import Any

from plait._core import Graph, Options, Program, Tensor

class Plan:
    def is_dropped(self) -> bool: ...

class Plans:
    @staticmethod
    def of(options: Options, /) -> Plans: ...
    def compile(self, graph: Graph, program: Program, /) -> Plan: ...
    def call(
        self,
        variants: dict[Any, Any],
        describe: Callable[[Any], tuple[object, Any, Any]],
        compile: Callable[..., tuple[Any, ...]],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        /,
    ) -> Any: ...  # noqa: ANN401

def flatten(tree: object) -> tuple[Any, list[Any]]: ...
def set_label(graph: Graph, label: str, /) -> None: ...
def copy_together(program: Program, values: list[Tensor], variables: list[Tensor], /) -> None: ...
def position(program: Program, indices: Tensor, extent: int, /) -> Tensor: ...
