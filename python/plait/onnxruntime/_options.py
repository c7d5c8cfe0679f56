"""The options of sessions and runs. One that changes the answer is obeyed or refused."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NoReturn

import numpy as np

from plait import _core
from plait._arrays import Array
from plait.onnxruntime import _errors
from plait.onnxruntime._values import OrtValue


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


DATA_FOLDER = "session.model_external_initializers_file_folder_path"
NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"

_REFUSED_ENTRIES = {
    ("session.load_model_format", "ORT"): "Plait does not read the .ort format",
    ("session.save_model_format", "ORT"): "Plait does not write the .ort format",
    ("session.set_denormal_as_zero", "1"): "Plait takes denormals as zero only inside products",
    ("ep.context_enable", "1"): "Plait does not save compiled models",
}


def _refuse(what: str, remedy: str) -> NoReturn:
    raise _errors.NotImplemented(f"{what} is not supported: {remedy}")


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry with the key {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False, repr=False)
class SessionOptions:
    """How to load a model. A session takes a copy."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    """ORT_DISABLE_ALL means `strict` math."""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    """It gets the model as it was, since Plait optimises only in memory."""

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _entries: dict[str, str] = field(default_factory=dict)
    _extents: dict[str, int] = field(default_factory=dict)
    _initializers: dict[str, Array] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if reason := _REFUSED_ENTRIES.get((key, value)):
            _refuse(f"{key}={value}", reason)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """Fixes the inputs' extents of that symbol."""
        self._extents[name] = value

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        _refuse("an override by denotation", "use add_free_dimension_override_by_name")

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces one of the model's initializers."""
        self._initializers[name] = np.asarray(value)

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        _refuse("add_external_initializers", f"save the data in a file, and name its folder in {DATA_FOLDER}")

    def add_external_initializers_from_files_in_memory(self, *arguments: object) -> None:
        _refuse("external data in memory", f"save it, and name its folder in {DATA_FOLDER}")

    def register_custom_ops_library(self, path: str) -> None:
        _refuse("a library of custom operators", "export the model with standard ones")

    def has_providers(self) -> bool:
        return False


def copy_options(given: Any) -> SessionOptions:  # noqa: ANN401
    """It also takes ONNX Runtime's own options, of which only the attributes can be read."""
    if isinstance(given, (str, list, tuple)):
        raise TypeError("sess_options must be SessionOptions; give the providers as providers=")
    options = SessionOptions()
    for each in fields(options):
        value = getattr(given, each.name, getattr(options, each.name))
        setattr(options, each.name, dict(value) if isinstance(value, dict) else value)
    return options


class RunOptions:
    """How to run. Only `terminate` has an effect."""

    __slots__ = (
        "_entries",
        "_stop",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._stop = _core.StopFlag()

    @property
    def terminate(self) -> bool:
        """While it is true, runs with these options fail, including those that are under way."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, adapter: object) -> None:
        _refuse("a LoRA adapter", "merge it into the model")
