"""ONNX Runtime's exceptions. Each is also one of Plait's."""

from plait._errors import InputError, MachineError


class Fail(InputError):
    """The model cannot be loaded."""


class InvalidArgument(InputError):
    """A run is refused."""


class MissingInput(InvalidArgument, ValueError):
    """ONNX Runtime raises ValueError for this."""


class NoSuchFile(InputError):
    """The model's file does not exist."""


class InvalidProtobuf(InputError):
    """The file is not an ONNX model."""


class NotImplemented(InputError):
    """An option would change the answer, and Plait cannot obey it."""


class EPFail(MachineError, RuntimeError):
    """A provider cannot start, and the session may not fall back."""


class InvalidGraph(InputError):
    """Plait raises Fail instead."""


class RuntimeException(InputError):
    """Plait raises InvalidArgument instead."""


class EngineError(MachineError):
    """Plait raises MachineError instead."""


class NoModel(InputError):
    """A session always has a model."""


class ModelLoaded(InputError):
    """A session loads only one model."""


class NotFound(InputError):
    """Plait raises InvalidArgument instead."""
