from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _checks, _core
from plait._arrays import Array, ArrayLike
from plait._errors import InputError
from plait._keyword_types import CompileKeywords
from plait._network import TEXT, Network, Port, decode, encode
from plait._options import COMPILE, Unpack, compile_options

# Loading and running a model need none of these, so each method imports what it uses.
if TYPE_CHECKING:
    from plait._engine import Engine
    from plait._graph import Graph
    from plait._program import Program
    from plait._tensor import Tensor


class Model:
    """A network, as `load` returns it. It is compiled for the shapes that it meets."""

    __module__ = "plait"

    def __init__(self, model: _core.Model) -> None:
        if not isinstance(model, _core.Model):
            raise InputError("use plait.load to make a Model")
        self._model = model
        self._network = Network(model)
        self._inputs, self._outputs = self._network.inputs, self._network.outputs

    @property
    def inputs(self) -> list[Port]:
        """The name, shape and dtype of each input."""
        return list(self._inputs.values())

    @property
    def outputs(self) -> list[Port]:
        """The name, shape and dtype of each output."""
        return list(self._outputs.values())

    def read_input(
        self,
        name: str,
        path: _checks.Path,
        *,
        scale: float | None = None,
        mean: float | Sequence[float] | Array = (),
        std: float | Sequence[float] | Array = (),
        bgr: bool = False,
        shape: Sequence[int] | None = None,
    ) -> Array:
        """Reads a file as the input `name`. The keywords are for pictures.

        A picture (PNG, JPEG, PGM or PPM) is resized to the input and given its layout. For a float input each
        sample is (pixel * scale - mean) / std. An array (.npy, ONNX .pb or Matrix Market) is converted to the
        input's type if no value changes, or from float64 to float32.

        Args:
            scale: By default 1/255.
            mean: This and `std` are one number, or three in the order of the network's channels.
            bgr: Orders the channels blue, green, red. With none of these four, a Caffe network gets BGR from
                0 to 255.
            shape: Replaces the declared shape. By default an open extent is the picture's own.
        """
        return self._model.read_input(
            encode(name),
            _checks.path(path, "read_input"),
            None if scale is None else _checks.real(scale, "scale"),
            _per_channel(mean, "mean"),
            _per_channel(std, "std"),
            _checks.flag(bgr, "bgr"),
            None if shape is None else _checks.integers(shape, "shape"),
        )

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Runs the network and returns new arrays, in the order of `outputs`.

        Given traced arrays, it appends the network to the jitted function's program.
        """
        if type(inputs) is not dict or any(type(value) is not np.ndarray for value in inputs.values()):
            from plait._jit import libraries

            if libraries.is_traced(inputs):
                values = _checks.mapping(inputs, "inputs")
                tensors = {name: libraries.to_tensor(value) for name, value in values.items()}
                outputs = self.append(*libraries.destination(), tensors)
                return {name: libraries.from_tensor(tensor) for name, tensor in outputs.items()}
        return dict(zip(self._outputs, self._network.run(inputs), strict=True))

    def stateful(self, carry: Mapping[str, str] | None = None) -> "StatefulModel":
        """A model that keeps some outputs, as the inputs of its next run.

        The state starts as zeros, and is empty along each open axis but the batch's.

        Args:
            carry: Maps outputs to inputs. By default each `present.*` goes to its `past_key_values.*`.
        """
        self._expect_numbers("stateful")
        pairs = {} if carry is None else _checks.mapping(carry, "carry")
        return StatefulModel(
            self, self._model.stateful({encode(key): encode(name) for key, name in pairs.items()})
        )

    def compile(self, inputs: Mapping[str, ArrayLike]) -> "Engine":
        """An Engine for inputs shaped like `inputs`, to bind arrays to or to profile.

        Their elements matter only where the network computes a shape from them. Such an input becomes a
        constant, and is no input of the Engine.
        """
        from plait._engine import Engine

        self._expect_numbers("compile")
        for port in self.inputs + self.outputs:
            _checks.text(port.name, f"for an Engine, the name {port.name!r}")
        return Engine._of(self._model.compile(self._network.arguments(inputs, "compile")))

    def append(
        self, graph: "Graph", program: "Program", inputs: "Mapping[str, Tensor]"
    ) -> "dict[str, Tensor]":
        """Appends the network to `program` and returns its results, in the order of `outputs`.

        The Engine's options apply to it, not those given to `load`.
        """
        from plait._graph import Graph
        from plait._handle import call
        from plait._program import Program
        from plait._tensor import Tensor

        self._expect_numbers("append")
        tensors = {
            encode(name): Tensor._check(tensor, f"input {name!r}")
            for name, tensor in _checks.mapping(inputs, "inputs").items()
        }
        Program._check(program, "program")
        # The extension works without the GIL, so on a Program that no other thread can see.
        network = Program()
        results, network._lock = call(self._model.append, Graph._check(graph, "graph"), network, tensors)
        program.append(network)
        return {name: Tensor._of(results[encode(name)], graph._lock) for name in self._outputs}

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<plait.Model from {inputs} to {outputs}>"

    def _expect_numbers(self, caller: str) -> None:
        for port in self.inputs + self.outputs:
            if port.dtype == TEXT:
                raise InputError(
                    f"{port.name!r} holds strings, so `run` can take the model, but `{caller}` cannot"
                )


class StatefulModel:
    """A network with its state, as `Model.stateful` returns it."""

    __module__ = "plait"

    def __init__(self, model: Model, state: _core.StatefulModel) -> None:
        if not isinstance(state, _core.StatefulModel):
            raise InputError("use Model.stateful to make a StatefulModel")
        self._network = model._network
        self._state = state
        self._inputs, self._outputs = map(self._network.ports, (state.inputs(), state.outputs()))

    @property
    def inputs(self) -> list[Port]:
        """The inputs that are not carried."""
        return list(self._inputs.values())

    @property
    def outputs(self) -> list[Port]:
        """The outputs that are not carried."""
        return list(self._outputs.values())

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Runs one step, and returns the outputs that are not carried.

        A carried input that is given replaces what was kept. After an error the state is as it was.
        """
        results = self._state.run(self._network.arguments(inputs, "run", on_host=False))
        return {name: results[encode(name)] for name in self._outputs}

    def state(self) -> dict[str, Array]:
        """A copy of each carried input, or nothing before the first step. `run` takes them back."""
        return {decode(key): array for key, array in self._state.state().items()}

    def reset(self) -> None:
        """Empties the state, which may then take another batch size."""
        self._state.reset()

    def __repr__(self) -> str:
        inputs, outputs = ([port.name for port in ports] for ports in (self.inputs, self.outputs))
        return f"<plait.StatefulModel from {inputs} to {outputs}>"


@COMPILE
def load(
    path: _checks.Path, weights: _checks.Path | None = None, **keywords: Unpack[CompileKeywords]
) -> Model:
    """Reads an ONNX or a Caffe network. Nothing that is done to its files afterwards affects it.

    Args:
        weights: The .caffemodel file that goes with a .prototxt.
    """
    files = _checks.path(path, "load"), None if weights is None else _checks.path(weights, "load")
    return Model(_core.load(*files, compile_options(keywords)))


def _per_channel(values: Any, name: str) -> list[float]:  # noqa: ANN401
    return [
        _checks.real(value, name)
        for value in ([values] if np.isscalar(values) else _checks.items(values, name))
    ]
