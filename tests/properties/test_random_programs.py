"""Random programs give just what NumPy does, on every device and with any passes.

PLAIT_RANDOM_PROGRAMS=1000:5000 searches among those seeds instead.
"""

import contextlib
import os

import numpy as np
import pytest
from guard_pages import guarded
from random_program import CODELETS, RandomProgram
from shadowed import InexactError

import plait

pytestmark = pytest.mark.filterwarnings("ignore:.*on the host:RuntimeWarning")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("codelets")
    (folder / "source.cpp").write_text(CODELETS)
    plait.compile_codelets([folder / "source.cpp"], folder / "compiled", flags=["-O0"])

    def programs(count):
        seeds = range(*map(int, os.environ.get("PLAIT_RANDOM_PROGRAMS", f"0:{count}").split(":")))
        made = 0
        for seed in seeds:
            with contextlib.suppress(InexactError):
                yield seed, RandomProgram(seed, folder / "compiled")
                made += 1
        assert made > len(seeds) / 2

    return programs


@pytest.fixture(scope="module")
def passes():
    with pytest.raises(plait.InputError, match="the optional passes are ") as refusal:
        plait.Engine(plait.Graph(), plait.Program(), skip_passes=["?"])
    return str(refusal.value).split(" are ")[1].split(", ")


def check(seed, sample, **options):
    engine = plait.Engine(sample.graph, sample.program, **options)
    for name, values in sample.inputs.items():
        engine.bind_input(name, guarded(values, at_end=seed % 3 > 0))
    outputs = [guarded(np.full(port.shape, 77, port.dtype), at_end=seed % 3 > 0) for port in engine.outputs]
    for port, array in zip(engine.outputs, outputs, strict=True):
        engine.bind_output(port.name, array)
    sent = []
    with contextlib.suppress(plait.InputError):  # not every program has the stream
        engine.connect("stream", sent.append)

    def compare(what, got, expected):
        if not np.array_equal(got, expected, equal_nan=True):
            message = f"seed {seed}, {options}, {what} of\n{engine.describe()}"
            np.testing.assert_array_equal(got, expected, message)
            pytest.fail(message)

    for run, expected in enumerate(sample.expected):
        engine.run()
        for number, pair in enumerate(zip(outputs, expected, strict=True)):
            compare(f"run {run}, output {number}", *pair)
    compare("the stream", sent, sample.expected_stream)


def test_on_the_host(programs):
    for seed, sample in programs(400):
        check(seed, sample, device="reference")
        check(seed, sample, threads=1 + seed % 3)


def test_with_each_pass_left_out_and_with_it_alone(programs, passes):
    for seed, sample in programs(50):
        for one in passes:
            check(seed, sample, threads=1, skip_passes=[one])
            check(seed, sample, threads=1, skip_passes=[other for other in passes if other != one])


def test_on_a_gpu(programs, passes, gpu):
    """Few, since each kernel takes PoCL almost half a second to build."""
    for seed, sample in programs(3):
        skipped = [name for bit, name in enumerate(passes) if seed % 2 and hash((seed, bit)) % 3 == 0]
        check(seed, sample, device=gpu, skip_passes=skipped)
