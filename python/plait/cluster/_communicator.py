from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from plait._core import cluster as extension
from plait._errors import InputError

_Result = TypeVar("_Result")


class MpiCommunicator(Protocol):
    """A communicator of mpi4py."""

    def py2f(self) -> int: ...


class Traffic(NamedTuple):
    """The communication of one rank's solves and propagations, leaving out their set-up."""

    reductions: int
    messages: int
    """The messages that it has sent to its neighbours."""
    bytes: int


class Communicator:
    """A duplicate of one of mpi4py's communicators, or by default of the world, which needs no mpi4py."""

    __module__ = "plait.cluster"

    def __init__(self, comm: MpiCommunicator | None = None) -> None:
        if comm is not None and not (hasattr(comm, "py2f") and hasattr(comm, "Get_rank")):
            raise InputError(
                f"the ranks must be a communicator, such as MPI.COMM_WORLD, not {type(comm).__name__}"
            )
        self._core = extension.Communicator.of(None if comm is None else comm.py2f())

    @property
    def rank(self) -> int:
        return self._core.rank()

    @property
    def size(self) -> int:
        return self._core.size()

    @property
    def traffic(self) -> Traffic:
        return Traffic(*self._core.traffic())

    def _together(self, work: Callable[[], _Result]) -> _Result:
        """Even an argument that is refused in Python, on one rank, must not leave the others waiting."""
        results = []

        def attempt() -> str | None:
            try:
                results.append(work())
            except InputError as refusal:
                return str(refusal)
            return None

        self._core.together(attempt)
        return results[0]


Ranks: TypeAlias = Communicator | MpiCommunicator


def communicator(ranks: Ranks) -> Communicator:
    return ranks if isinstance(ranks, Communicator) else Communicator(ranks)
