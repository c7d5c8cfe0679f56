"""A model keeps the weights that it was loaded with, whatever is done to its files."""

import os

import numpy as np
import onnx
import pytest
from onnx_models import Net, assert_match, node, noise

import plait

W, X = noise(512, 256), noise(3, 512)


def save(folder, weights, external):
    """Returns the model's file, and the one with its weights. The host reads those for `rows`."""
    nodes = [
        node("MatMul", ["x", "w"], ["y"]),
        node("NonZero", ["x"], ["places"]),
        node("Gather", ["w", "places"], ["rows"]),
    ]
    net = Net(nodes, {"x": X}, {"w": weights}, ("y", "rows"), shapes={"x": ["n", 512]})
    folder.mkdir()
    onnx.save(net.proto(), folder / "net.onnx", save_as_external_data=external, location="weights")
    return folder / "net.onnx", folder / ("weights" if external else "net.onnx")


def overwrite_unseen(file, other):
    before = file.stat()
    with file.open("r+b") as opened:
        opened.write(other.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def rename_and_rewrite(file, other):
    file.rename(file.with_name("moved")).write_bytes(other.read_bytes())


def cut_short(file, _other):
    os.truncate(file, 0)


CHANGES = pytest.mark.parametrize("change", [overwrite_unseen, rename_and_rewrite, cut_short])


@CHANGES
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("runs_before", [0, 1])
def test_runs_give_the_old_answer(tmp_path, change, external, runs_before):
    path, weights = save(tmp_path / "old", W, external)
    model = plait.load(path)
    for _ in range(runs_before):
        model.run({"x": X})
    change(weights, save(tmp_path / "new", -W, external)[1])
    for x in X, np.eye(2, 512, 7, np.float32):
        assert_match(model.run({"x": x}), [x @ W, W[np.array(np.nonzero(x))]], atol=1e-4)


@CHANGES
def test_an_appended_network_gives_the_old_answer(tmp_path, change):
    old, new = tmp_path / "old.onnx", tmp_path / "new.onnx"
    for file, weights in (old, W), (new, -W):
        onnx.save(Net([node("MatMul", ["x", "w"], ["y"])], {"x": X}, {"w": weights}).proto(), file)
    graph, program = plait.Graph(), plait.Program()
    graph.output("y", plait.load(old).append(graph, program, {"x": graph.input("x", X.dtype, X.shape)})["y"])
    change(old, new)
    assert_match(plait.Engine(graph, program).evaluate({"x": X}), [X @ W], atol=1e-4)


def test_a_table_that_is_looked_up_in_place_outlives_its_file_and_its_model(tmp_path):
    table = noise(5000, 1024)
    proto = Net([node("Gather", ["table", "x"], ["y"])], {"x": np.array([7, 4999])}, {"table": table}).proto()
    onnx.save(proto, tmp_path / "net.onnx", save_as_external_data=True, location="table")
    engine = plait.load(tmp_path / "net.onnx").compile({"x": np.array([0, 0])})
    (tmp_path / "table").write_bytes(b"gone")
    np.testing.assert_array_equal(engine.evaluate({"x": np.array([7, 4999])})["y"], table[[7, 4999]])
