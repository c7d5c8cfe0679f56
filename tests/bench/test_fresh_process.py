import functools
import os
import subprocess

import pytest

from bench.fresh import in_fresh_process, peak_resident_bytes


def test_the_process_has_only_the_cores_and_the_variables_that_it_is_given():
    (cores,) = in_fresh_process(functools.partial(os.sched_getaffinity, 0), 1)
    assert cores == {min(os.sched_getaffinity(0))}
    assert in_fresh_process(functools.partial(os.getenv, "COLOUR"), 1, COLOUR="red") == ["red"]


def test_the_peak_owes_nothing_to_the_parent():
    ballast = b"x" * (64 << 20)
    (peak,) = in_fresh_process(peak_resident_bytes, 1)
    assert peak < len(ballast) < peak_resident_bytes()


def test_a_failure_is_raised():
    with pytest.raises(subprocess.CalledProcessError):
        in_fresh_process(functools.partial(int, "no number"), 1)
