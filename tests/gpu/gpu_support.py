"""Building small programs, and holding a GPU to `reference` on them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import plait

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("PLAIT_SHARED", ROOT.parent / "shared"))
PLAIT = Path(os.environ.get("PLAIT", ROOT / "build/release/bin/plait"))


def noise(*shape, dtype=np.float32):
    values = np.random.default_rng([len(shape), *shape]).standard_normal(shape)
    return np.asarray(
        values if np.dtype(dtype).kind == "f" else np.rint(40 * values).astype(np.int64)
    ).astype(dtype)


class Sample:
    """A Graph and a Program, with values for the inputs. It has the Program's methods."""

    def __init__(self):
        self.graph, self.program, self.inputs = plait.Graph(), plait.Program(), {}

    def __getattr__(self, name):
        return getattr(self.program, name)

    def input(self, values):
        name = str(len(self.inputs))
        self.inputs[name] = values = np.asarray(values)
        return self.graph.input(name, values.dtype, values.shape)

    def engine(self, device, *outputs):
        for number, output in enumerate(outputs):
            self.graph.output(f"y{number}", output)
        return plait.Engine(self.graph, self.program, device=device)

    def check(self, gpu, *outputs, tolerance=0):
        """Returns the plan. `tolerance` is a share of each output's largest finite magnitude."""
        engine = self.engine(gpu, *outputs)
        results = engine.evaluate(self.inputs)
        assert_agree(results, self.engine("reference").evaluate(self.inputs), tolerance)
        assert_agree(engine.evaluate(self.inputs), results)
        assert "host " not in engine.describe()
        return engine.describe()


def assert_agree(results, expected, tolerance=0):
    for (name, got), want in zip(results.items(), expected.values(), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        if want.dtype.kind == "f":
            scale = float(np.max(np.abs(want[np.isfinite(want)]), initial=0))
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name)


def rerun(marker, device, *wrapper, **environment):
    """Runs the GPU tests that have `marker` on `device`, in another process, and returns what it printed."""
    done = subprocess.run(
        [
            *wrapper,
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-s",
            "-pno:cacheprovider",
            "-m",
            marker,
            ROOT / "tests/gpu",
        ],
        env={**os.environ, "PLAIT_TEST_GPUS": device, **environment},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    output = done.stdout + done.stderr
    assert done.returncode == 0, output
    assert " passed" in output, output
    return output
