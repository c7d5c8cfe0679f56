"""Whatever is wrong with the cache, codelets give right answers, and nothing that a stranger wrote is run."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import resource, sys, numpy as np, plait
exec(sys.argv[1])
graph, program = plait.Graph(), plait.Program()
graph.add_codelet_source("struct Seven : plait::Vertex { plait::Output<int> y; void compute() { y = 7; } };")
graph.output("y", y := graph.variable(np.int32, ()))
(vertices := graph.compute_set()).add("Seven", y=y)
program.execute(vertices)
print(plait.Engine(graph, program).evaluate()["y"])
"""
ANOTHER_USER = 65534

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")


def run(cache, prelude="", **environment):
    environment = {**os.environ, "PLAIT_CACHE_DIR": str(cache), **environment}
    return subprocess.run(
        [sys.executable, "-c", SCRIPT, prelude], env=environment, capture_output=True, text=True
    )


def contents(cache):
    return {
        file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in (cache / "codelets").iterdir()
    }


@pytest.mark.parametrize("fault", ["read-only", pytest.param("foreign", marks=needs_root)])
def test_a_cache_that_cannot_be_written_or_trusted_is_left_alone(tmp_path, fault):
    cache, scratch = tmp_path / "cache", tmp_path / "scratch"
    scratch.mkdir()
    if fault == "foreign":
        assert run(cache).stdout == "7\n"
        os.chown(cache / "codelets", ANOTHER_USER, ANOTHER_USER)
    elif os.geteuid() == 0:
        cache = tmp_path / "a file" / "cache"  # root writes through any permissions
        cache.parent.touch()
    else:
        (cache / "codelets").mkdir(0o500, parents=True)
    before = cache.exists() and contents(cache)
    done = run(cache, TMPDIR=str(scratch))
    assert (done.stdout, done.stderr) == ("7\n", "")
    assert (cache.exists() and contents(cache)) == before  # using an entry would have touched it
    assert list(scratch.iterdir()) == []


def test_a_full_disk_is_the_machines_failure_and_spoils_nothing(tmp_path):
    cache, scratch = tmp_path / "cache", tmp_path / "scratch"
    scratch.mkdir()
    for room in (100, 50_000):  # too little for Plait's headers, and for the compiler's output
        done = run(cache, f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))", TMPDIR=str(scratch))
        assert "plait.MachineError" in done.stderr
        assert list(scratch.iterdir()) == []
        assert contents(cache) == {}
