"""What a model holds, as the system sees it. Each test measures a fresh process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import Net, node, noise

import plait

WIDE = [node("MatMul", ["x", "a"], ["h"]), node("Relu", ["h"], ["r"]), node("MatMul", ["r", "b"], ["y"])]
WIDE_WEIGHTS = {"a": noise(8, 4096), "b": noise(4096, 8)}
ROWS = noise(1024, 8)  # for which the arena takes 16 MiB


def status_mib(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def serve(path, feeds, callers, max_memory):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    start = status_mib("VmRSS")
    model = plait.load(path, threads=1, max_memory=max_memory)
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(lambda feed: len(model.run(feed)), feeds))
    return status_mib("VmRSS") - start, status_mib("VmHWM") - start


@pytest.fixture
def growth(tmp_path):
    """In MiB: what stays after the runs, and the peak."""

    def measure(proto, feeds, callers=1, max_memory=None):
        onnx.save(proto, tmp_path / "net.onnx")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            return fresh.submit(serve, tmp_path / "net.onnx", feeds, callers, max_memory).result()

    return measure


@pytest.mark.parametrize(("max_memory", "arenas"), [(None, 4), (40 << 20, 2)])
def test_each_caller_has_one_arena_for_all_shapes(growth, max_memory, arenas):
    net = Net(WIDE, {"x": ROWS}, WIDE_WEIGHTS, shapes={"x": ["n", 8]})
    _, peak = growth(net.proto(), [{"x": ROWS[k % 8 :]} for k in range(32)], 4, max_memory)
    assert peak < 16 * (arenas + 1)


def test_one_large_input_does_not_hold_its_arena_for_ever(growth):
    net = Net(WIDE, {"x": ROWS}, WIDE_WEIGHTS, shapes={"x": ["n", 8]})
    stays, peak = growth(net.proto(), [{"x": ROWS[:rows]} for rows in (len(ROWS), *range(1, 9))])
    assert stays < 16 / 2 < peak


def test_the_plans_after_a_data_dependent_shape_share_that_arena(growth):
    feeds = [{"all": ROWS, "keep": np.arange(len(ROWS)) > k} for k in range(12)]
    net = Net([node("Compress", ["all", "keep"], ["x"], axis=0), *WIDE], feeds[0], WIDE_WEIGHTS)
    _, peak = growth(net.proto(), feeds)
    assert peak < 2 * 16


def test_the_tables_for_each_length_are_counted(growth):
    """Each plan has a table of 8 MiB."""
    feeds = [{"x": noise(1, 2048 + k, 1)} for k in range(24)]
    stft = node("STFT", ["x", "hop", "", "size"], ["y"])
    net = Net([stft], feeds[0], {"hop": np.int64(512), "size": np.int64(1024)}, shapes={"x": [1, "n", 1]})
    stays, _ = growth(net.proto(), feeds)
    assert stays < 32 + 4 * 8


def test_each_size_of_batch_shares_the_packed_integer_weights(growth):
    """They take 4 MiB."""
    feeds = [{"x": np.ones((batch, 3, 2048), np.uint8)} for batch in range(2, 8)]
    weights = {"w": np.ones((2048, 2048), np.int8)}
    net = Net([node("MatMulInteger", ["x", "w"], ["y"])], feeds[0], weights, shapes={"x": ["n", 3, 2048]})
    stays, _ = growth(net.proto(), feeds)
    assert stays < 4 * 4


def test_folding_keeps_no_intermediates_and_makes_few_at_once(growth):
    """Each layer's weights take 4 MiB once they are unpacked."""
    layers, form = 8, {"K": 1024, "N": 1024, "bits": 4, "block_size": 32, "domain": "com.microsoft"}
    nodes = [node("MatMulNBits", [f"x{i}", f"w{i}", "scales"], [f"x{i + 1}"], **form) for i in range(layers)]
    weights = {f"w{i}": np.full((1024, 32, 16), i, np.uint8) for i in range(layers)}
    feeds = [{"x0": noise(rows, 1024)} for rows in (1, 2, 5)]
    constants = {**weights, "scales": noise(1024 * 32)}
    proto = Net(nodes, feeds[0], constants, (f"x{layers}",), shapes={"x0": ["n", 1024]}).proto()
    proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    stays, peak = growth(proto, feeds)
    assert stays < 4 * (layers + 2)
    assert peak < 4 * (layers + 4)
