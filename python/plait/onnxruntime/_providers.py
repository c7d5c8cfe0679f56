"""Execution providers, as Plait's devices."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from plait import _core
from plait._errors import Error
from plait._options import compile_options
from plait.onnxruntime import _errors

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions = Sequence[Mapping[Any, Any]] | None


def get_all_providers() -> list[str]:
    """Those that Plait has, whether or not this machine can run them."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CPU] if _fault_of("cuda") else [CUDA, CPU]


def get_device() -> str:
    return "CPU" if _fault_of("cuda") else "GPU"


def device_for(providers: Providers, provider_options: ProviderOptions, may_fall_back: bool) -> str:
    """The device of the first provider that is available. It warns of the others, in ONNX Runtime's words."""
    devices = []
    for name, options in _paired(providers, provider_options):
        # Asking for the CPU alone loads no GPU driver.
        if name != CPU and name not in (available := get_available_providers()):
            warnings.warn(
                f"Specified provider '{name}' is not in available provider names."
                f"Available providers: '{', '.join(available)}'",
                stacklevel=4,
            )
        else:
            devices.append("cpu" if name == CPU else f"cuda:{options.get('device_id', 0)}")
    device = devices[0] if devices else "cpu"
    if device == "cpu" or not (fault := _fault_of(device)):
        return device
    if not may_fall_back:
        raise _errors.EPFail(fault)
    print(f"EP Error {fault} when using {providers}\nFalling back to {[CPU]} and retrying.")
    return "cpu"


def providers_of(device: str) -> dict[str, dict[str, str]]:
    """With their options. The host runs whatever a GPU has no kernel for."""
    kind, _, ordinal = device.partition(":")
    gpu = {"cuda": CUDA, "opencl": "OpenCLExecutionProvider"}.get(kind)
    return {gpu: {"device_id": ordinal or "0"}, CPU: {}} if gpu else {CPU: {}}


def _paired(providers: Any, options: Any) -> list[tuple[str, Mapping[Any, Any]]]:  # noqa: ANN401
    if providers is None:
        return []
    if isinstance(providers, str):
        providers = [providers]
    if options:
        if len(options) != len(providers):
            raise ValueError("providers and provider_options must have the same length")
        providers = zip(providers, options, strict=True)
    pairs: list[tuple[str, Mapping[Any, Any]]] = []
    for provider in providers:
        match provider:
            case str():
                pairs.append((provider, {}))
            case (str(name), Mapping() as settings):
                pairs.append((name, settings))
            case _:
                raise ValueError(f"a provider is a name, or a name and a dict of options, not {provider!r}")
    return pairs


@functools.cache
def _fault_of(device: str) -> str:
    """Why the device cannot be used, or nothing."""
    try:
        _core.compile(_core.Graph(), [_core.Program()], compile_options({"device": device}), [])
    except Error as error:
        return str(error)
    return ""
