"""Random NumPy functions give just the same under plait.jit, on every device.

PLAIT_RANDOM_PROGRAMS=1000:5000 searches among those seeds instead.
"""

import os

import numpy as np
import pytest
from random_array_program import RandomArrayProgram

import plait

pytestmark = pytest.mark.filterwarnings("error:.*runs on the host")


def check_programs(count, *settings):
    seeds = range(*map(int, os.environ.get("PLAIT_RANDOM_PROGRAMS", f"0:{count}").split(":")))
    refused = 0
    for seed in seeds:
        program = RandomArrayProgram(seed)
        expected = program.function(*(theirs := program.arguments())) + theirs
        for options in settings:
            message = f"seed {seed}, {options}, of\n{program.source}"
            try:
                got = plait.jit(program.function, **options)(*(ours := program.arguments())) + ours
            except Exception as error:
                # Whether a reshape is a view can depend on a layout that only NumPy knows.
                assert isinstance(error, plait.InputError) and "reshape a .copy()" in str(error), message  # noqa: PT017, PT018
                refused += 1
                break
            for pair in zip(got, expected, strict=True):
                np.testing.assert_array_equal(*pair, message, strict=True)
    assert refused <= len(seeds) / 20


def test_on_the_host():
    check_programs(300, {"device": "reference"}, {"threads": 1}, {"threads": 3})


def test_on_a_gpu(gpu):
    """Few, since each kernel takes PoCL almost half a second to build."""
    check_programs(3, {"device": gpu})
