import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plait import _checks, _core
from plait._errors import InputError
from plait._keyword_types import CompileKeywords
from plait._network import Network, Port, encode
from plait._options import COMPILE, Unpack, compile_options
from plait.onnxruntime import _errors
from plait.onnxruntime._options import DATA_FOLDER, NO_CPU_FALLBACK, RunOptions, SessionOptions, copy_options
from plait.onnxruntime._providers import ProviderOptions, Providers, device_for, providers_of
from plait.onnxruntime._values import IOBinding, OrtValue, tensor_type

if TYPE_CHECKING:
    from concurrent.futures import Executor

_Extents = list[int | str | None]


class NodeArg:
    """An input or output, as ONNX Runtime describes it."""

    def __init__(self, port: Port, infer: Callable[[], dict[str, Port]] | None = None) -> None:
        self.name = port.name
        self._declared, self._infer = port, infer

    @property
    def type(self) -> str:
        """Such as "tensor(float)"."""
        port = self._inferred() if self._declared.shape is None else self._declared
        if port.keys:
            key = "string" if isinstance(port.keys[0], str) else "int64"
            return f"seq(map({key},{tensor_type(port.dtype)}))"
        return tensor_type(port.dtype)

    @property
    def shape(self) -> _Extents:
        """An open extent is its symbol, or None."""
        return [] if self._declared.keys else list(self._inferred().shape or ())

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeArg) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def _inferred(self) -> Port:
        """Most callers want only the name, so inference waits until it is asked for."""
        return self._infer()[self.name] if self._infer else self._declared


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about itself, under ONNX Runtime's names."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class InferenceSession:
    """An ONNX model behind the interface of `onnxruntime.InferenceSession`."""

    __module__ = "plait"

    @COMPILE
    def __init__(
        self,
        path_or_bytes: _checks.Path,
        sess_options: object = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        enable_fallback: bool = True,
        disabled_optimizers: object = None,
        read_config_from_model: bool = False,
        **keywords: Unpack[CompileKeywords],
    ) -> None:
        """Reads a file, or a serialised model. Plait's own keywords overrule the options and providers."""
        if read_config_from_model:
            raise _errors.NotImplemented("Plait reads no options from a model; give them as sess_options")
        is_content = isinstance(path_or_bytes, (bytes, bytearray, memoryview))
        self._model_bytes = bytes(path_or_bytes) if is_content else None  # type: ignore[arg-type]
        self._model_path = (
            None if is_content else os.fsdecode(_checks.path(path_or_bytes, "InferenceSession"))
        )
        self._sess_options = options = copy_options(sess_options)
        self._enable_fallback = bool(int(enable_fallback))
        self._keywords: dict[str, Any] = {
            "threads": max(options.intra_op_num_threads or 0, 0),
            "math": "strict" if int(options.graph_optimization_level) == 0 else None,
        } | {
            name: value for name, value in keywords.items() if value is not None or name not in COMPILE.names
        }
        self._profile = None
        if options.enable_profiling:
            from plait.onnxruntime._profile import Profile

            self._profile = Profile(options.profile_file_prefix)
        self._start_ns = self._profile.start_ns if self._profile else 0
        with self._profile.event("session_initialization") if self._profile else contextlib.nullcontext():
            self._open(self._keywords.get("device") or self._device_for(providers, provider_options))
        if options.optimized_model_filepath:
            self._save(Path(options.optimized_model_filepath))
        if self._profile:
            self._save_profile = weakref.finalize(self, self._profile.save, self.get_providers()[0])

    def get_inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""
        return [NodeArg(port) for port in self._inputs.values()]

    def get_outputs(self) -> list[NodeArg]:
        """Likewise. What the model does not declare is inferred."""
        return [NodeArg(port, self._infer_outputs) for port in self._network.outputs.values()]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default value, which a run may replace."""
        return [NodeArg(port) for port in self._overridable.values()]

    def get_modelmeta(self) -> ModelMetadata:
        """The model's description, and the properties that its exporter left in `custom_metadata_map`."""
        return ModelMetadata(*self._network.core.metadata())

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """Those that the session runs on, whatever it was asked for."""
        return [*providers_of(self._device)]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return providers_of(self._device)

    def set_providers(self, providers: Providers = None, provider_options: ProviderOptions = None) -> None:
        """Loads the model again, for another device."""
        self._open(self._device_for(providers, provider_options))

    def enable_fallback(self) -> None:
        """Lets `set_providers` take the CPU if a provider cannot start."""
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the named outputs, or all of them. An input may also be a nested list or an OrtValue."""
        positions = self._all_positions if output_names is None else self._positions_of(output_names)
        stop = None
        if run_options is not None:
            if run_options.terminate:
                raise _errors.Fail("the run was told to terminate")
            stop = getattr(run_options, "_stop", None)
        try:
            if self._is_plain and type(input_feed) is dict and input_feed.keys() == self._input_names:
                results: list[Any] = self._network.run(input_feed, stop, True)
            else:
                results = self._run_with_options(input_feed, stop)
        except _errors.InvalidArgument:
            raise
        except InputError as error:
            raise (_errors.Fail if stop and stop.is_set else _errors.InvalidArgument)(*error.args) from None
        for i, keys in self._maps:
            if i in positions:
                results[i] = _core.to_maps(results[i], keys)
        return results if positions is self._all_positions else [results[i] for i in positions]

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [*map(OrtValue, self.run(output_names, input_dict_ort_values, run_options))]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread runs, and calls `callback(outputs, user_data, error)`, with no text on success."""
        feed = dict(_checks.mapping(input_feed, "input_feed"))
        self._expect_inputs(feed)

        def run_and_report() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        # Asking for the result logs whatever the callback has raised.
        self._executor.submit(run_and_report).add_done_callback(lambda future: future.result())

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        if iobinding._session is not self:
            raise ValueError("an IOBinding serves only the session that made it")
        iobinding._run(run_options)

    def end_profiling(self) -> str:
        """Writes the profile, and returns the name of its file, which is empty if there is no profile."""
        profile, self._profile = self._profile, None
        return self._save_profile() or "" if profile else ""

    def get_profiling_start_time_ns(self) -> int:
        return self._start_ns

    def _device_for(self, providers: Providers, provider_options: ProviderOptions) -> str:
        device = device_for(providers, provider_options, self._enable_fallback)
        if device == "cpu" and self._sess_options._entries.get(NO_CPU_FALLBACK) == "1":
            raise _errors.Fail(f"only the CPU can run the model, and {NO_CPU_FALLBACK} forbids that")
        return device

    def _open(self, device: str) -> None:
        options = self._sess_options
        network = Network(self._load(compile_options(self._keywords | {"device": device})))
        self._device, self._network = device, network
        self._inputs = {name: _with_extents(port, options._extents) for name, port in network.inputs.items()}
        self._input_names = self._inputs.keys()
        self._overridable = network.ports(network.core.overridable_inputs())
        self._positions = {name: i for i, name in enumerate(network.outputs)}
        self._all_positions: Sequence[int] = range(len(network.outputs))
        self._maps = [(i, port.keys) for i, port in enumerate(network.outputs.values()) if port.keys]
        self._is_plain = not (options._extents or options._initializers or self._profile)

        @functools.cache
        def infer_outputs() -> dict[str, Port]:
            ports = network.ports(network.core.infer_outputs())
            return {name: _with_extents(port, options._extents) for name, port in ports.items()}

        @functools.lru_cache(maxsize=4)
        def with_inputs(initializers: frozenset[str]) -> Network:
            return (
                Network(network.core.with_inputs([*map(encode, initializers)])) if initializers else network
            )

        self._infer_outputs, self._with_inputs = infer_outputs, with_inputs
        with_inputs(frozenset(options._initializers))  # it refuses a name that the model lacks

    def _load(self, options: _core.Options) -> _core.Model:
        path = self._model_path
        try:
            if path is not None:
                return _core.load(os.fsencode(path), None, options)
            folder = os.fsencode(self._sess_options._entries.get(DATA_FOLDER, ""))
            return _core.load_bytes(self._model_bytes or b"", folder, options)
        except InputError as error:
            if path is not None and not Path(path).exists():
                raise _errors.NoSuchFile(*error.args) from None
            is_foreign = "not an ONNX model" in str(error)
            raise (_errors.InvalidProtobuf if is_foreign else _errors.Fail)(*error.args) from None

    def _save(self, file: Path) -> None:
        if file.suffix == ".ort":
            raise _errors.NotImplemented(f"{file}: Plait does not write the .ort format")
        if self._model_path is None:
            file.write_bytes(self._model_bytes or b"")
        elif not (file.exists() and file.samefile(self._model_path)):
            file.write_bytes(Path(self._model_path).read_bytes())

    def _positions_of(self, names: Iterable[str]) -> Sequence[int]:
        if type(names) is not list and (isinstance(names, (str, Mapping)) or not isinstance(names, Iterable)):
            raise _errors.InvalidArgument(
                f"output_names must be a list of names or None, not {type(names).__name__}"
            )
        try:
            return [self._positions[name] for name in names] or self._all_positions
        except (KeyError, TypeError) as error:
            raise _errors.InvalidArgument(
                f"there is no output named {error}; the outputs are {[*self._positions]}"
            ) from None

    def _expect_inputs(self, feed: Mapping[str, Any]) -> None:
        if missing := [name for name in self._inputs if name not in feed]:
            raise _errors.MissingInput(
                f"Required inputs ({missing}) are missing from input feed ({[*feed]})."
            )

    def _run_with_options(self, input_feed: Mapping[str, Any], stop: _core.StopFlag | None) -> list[Any]:
        options, profile = self._sess_options, self._profile
        self._expect_inputs(_checks.mapping(input_feed, "input_feed"))
        for name, port in self._inputs.items() if options._extents else ():
            shape = np.asarray(input_feed[name]).shape
            if any(
                isinstance(n, int) and n != given for n, given in zip(port.shape or (), shape, strict=False)
            ):
                raise InputError(f"input {name!r} must have the shape {port.shape}, not {shape}")
        overridden = self._overridable.keys() & input_feed.keys()
        network = self._with_inputs(frozenset(overridden | options._initializers.keys()))
        feed = {**options._initializers, **input_feed}
        with profile.event("model_run") if profile else contextlib.nullcontext():
            results = network.run(feed, stop, takes_lists=True)
        if profile:
            profile.note_run(network, feed)
        return results

    @functools.cached_property
    def _executor(self) -> "Executor":
        from concurrent.futures import ThreadPoolExecutor

        return ThreadPoolExecutor(os.cpu_count())


def _with_extents(port: Port, extents: Mapping[str, int]) -> Port:
    if port.shape is None or not extents:
        return port
    return replace(port, shape=tuple(extents.get(n, n) if isinstance(n, str) else n for n in port.shape))
