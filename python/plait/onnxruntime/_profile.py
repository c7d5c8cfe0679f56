"""A session's profile, in Chrome's trace format and with ONNX Runtime's names for events."""

import contextlib
import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from plait._errors import InputError
from plait._network import Network, encode


class Profile:
    """Times each run. Steps are timed only once, at the end, in a repeat of the last run."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._file = Path(
            f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 1000 % 10**6:06}.json"
        ).absolute()
        self._events: list[dict[str, object]] = []
        self._last_run: tuple[Network, dict[bytes, Any]] | None = None

    @contextlib.contextmanager
    def event(self, name: str) -> Iterator[None]:
        start = self._now()
        yield
        self._add("Session", name, start, self._now() - start, {})

    def note_run(self, network: Network, inputs: Mapping[str, Any]) -> None:
        arrays = network.prepare(inputs, "run", {}, takes_lists=True)
        self._last_run = network, {encode(name): array.copy() for name, array in arrays.items()}

    def save(self, provider: str) -> str:
        if self._last_run is not None:
            self._add_steps(*self._last_run, provider)
        self._file.write_text(json.dumps(self._events, indent=0))
        return str(self._file)

    def _add_steps(self, network: Network, inputs: dict[bytes, Any], provider: str) -> None:
        from plait._engine import Engine

        try:
            engine = Engine._of(network.core.compile(inputs))
        except InputError:  # a network of several plans has no Engine
            return
        for port in engine.inputs:
            engine.bind_input(port.name, inputs[encode(port.name)])
        for port in engine.outputs:
            engine.bind_output(port.name, np.empty(port.shape, port.dtype))
        engine.run()  # so that the timed run finds its memory and threads ready
        start = self._now()
        for step in engine.profile():
            details = {"op_name": step.kernel, "provider": provider}
            self._add(
                "Node", f"{step.label or step.kernel}_kernel_time", start + step.start, step.seconds, details
            )

    def _now(self) -> float:
        return (time.time_ns() - self.start_ns) / 1e9

    def _add(self, category: str, name: str, start: float, seconds: float, details: dict[str, str]) -> None:
        self._events.append(
            {
                "cat": category,
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "dur": round(seconds * 1e6),
                "ts": round(start * 1e6),
                "ph": "X",
                "name": name,
                "args": details,
            }
        )
