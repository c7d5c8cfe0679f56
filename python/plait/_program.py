from collections.abc import Mapping

from plait import _checks, _core
from plait._compute_set import ComputeSet
from plait._ops import Ops
from plait._tensor import Tensor


class Program(Ops):
    """Work to do, in order, on the tensors of one Graph. Each method appends a statement or an op.

    A Program that is given to another, or to an Engine, counts as it is then: later additions do not follow.
    A predicate is one element of any type, and is true unless it is zero.
    """

    __module__ = "plait"

    def __init__(self) -> None:
        self._core = _core.Program()
        self._lock = None

    def append(self, more: "Program") -> None:
        """Appends all the statements of `more`."""
        self._append(_core.append, Program._check(more, "more"))

    def copy(self, source: Tensor, into: Tensor) -> None:
        """Copies in row-major order. The tensors have one type and size, any shapes, and may overlap."""
        self._append(_core.copy, Tensor._check(source, "source"), Tensor._check(into, "into"))

    def execute(self, compute_set: ComputeSet) -> None:
        """Runs the vertices that the set has when the Engine is compiled, in parallel."""
        self._append(_core.execute, ComputeSet._check(compute_set, "compute_set"))

    def repeat(self, count: int, body: "Program") -> None:
        """Runs `body` `count` times."""
        self._append(_core.repeat, _checks.integer(count, "count"), Program._check(body, "body"))

    def repeat_while(self, condition: "Program", predicate: Tensor, body: "Program") -> None:
        """Runs `condition`, and then, while `predicate` is true, `body` and `condition` again."""
        self._append(_core.repeat_while, *_loop(condition, predicate, body))

    def repeat_until(self, condition: "Program", predicate: Tensor, body: "Program") -> None:
        """Runs `condition`, and then, while `predicate` is false, `body` and `condition` again."""
        self._append(_core.repeat_until, *_loop(condition, predicate, body))

    def if_else(self, predicate: Tensor, if_true: "Program", if_false: "Program | None" = None) -> None:
        """Runs one of two programs."""
        branches = Program._check(if_true, "if_true"), _or_empty(if_false, "if_false")
        self._append(_core.if_else, Tensor._check(predicate, "predicate"), *branches)

    def switch_on(
        self, selector: Tensor, cases: Mapping[int, "Program"], otherwise: "Program | None" = None
    ) -> None:
        """Runs the case that equals `selector`, one integer, or else `otherwise`."""
        cases = {
            _checks.integer(value, "a case"): Program._check(case, f"case {value}")
            for value, case in _checks.mapping(cases, "cases").items()
        }
        Tensor._check(selector, "selector")
        self._append(_core.switch_on, selector, cases, _or_empty(otherwise, "otherwise"))

    def receive(self, stream: str, into: Tensor) -> None:
        """Fills `into` from a stream, to which `Engine.connect` gives its other end.

        Every transfer on a stream has one direction, type and size.
        """
        self._append(_core.receive, _checks.text(stream, "stream"), Tensor._check(into, "into"))

    def send(self, source: Tensor, stream: str) -> None:
        """The opposite of `receive`."""
        self._append(_core.send, Tensor._check(source, "source"), _checks.text(stream, "stream"))

    def print(self, title: str, tensor: Tensor) -> None:
        """Writes a line such as `title: [1.0000000 1.5000000]` to `sys.stdout`."""
        self._append(_core.print, _checks.text(title, "title"), Tensor._check(tensor, "tensor"))

    def __copy__(self) -> "Program":
        program = Program()
        program.append(self)
        return program


def _loop(condition: object, predicate: object, body: object) -> tuple[Program, Tensor, Program]:
    return (
        Program._check(condition, "condition"),
        Tensor._check(predicate, "predicate"),
        Program._check(body, "body"),
    )


def _or_empty(program: object, name: str) -> Program:
    return Program() if program is None else Program._check(program, name)
