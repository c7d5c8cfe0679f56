import numpy as np
import pytest

import plait

SOURCE = """
#include <plait/vertex.hpp>
using namespace plait;

struct Dot : Vertex {
  Input<Vector<float>> a, b;
  Output<float> out;
  void compute() {
    *out = 0;
    for (unsigned i = 0; i < a.size(); ++i) *out += a[i] * b[i];
  }
};

struct WeightedSums : Vertex {
  Vector<Input<Vector<float>>> rows;
  Vector<float> weights;
  int runs;
  Output<float> out;
  void compute() {
    *out = OFFSET + runs++;
    for (unsigned i = 0; i < rows.size(); ++i)
      for (unsigned j = 0; j < rows[i].size(); ++j) *out += weights[i] * rows[i][j];
  }
};
"""
OPTIONS = {"flags": ["-DOFFSET=1000"], "checked": True}
MATRIX = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture
def graph():
    graph = plait.Graph(plait.TileMachine(tiles=4, bytes_per_tile=4096))
    graph.add_codelet_source(SOURCE, **OPTIONS)
    return graph


def engine_for(graph, compute_set, **options):
    program = plait.Program()
    program.execute(compute_set)
    return plait.Engine(graph, program, **options)


def gram_matrix(graph, **options):
    """An Engine for MATRIX.T @ MATRIX, whose vertices read columns."""
    matrix, products = graph.constant(MATRIX), graph.variable(np.float32, (4, 4), "products")
    graph.map_linearly(matrix)
    dots = graph.compute_set("dots")
    for i, j in np.ndindex(4, 4):
        vertex = dots.add("Dot", a=matrix[:, i], b=matrix[:, j], out=products[i, j])
        vertex.set_tile(i)
        vertex.set_cycles(500)
        graph.set_tile(products[i, j], i)
    graph.host_read("products", products)
    return engine_for(graph, dots, **options)


def assert_computes_gram_matrix(engine):
    engine.run()
    np.testing.assert_array_equal(engine.read("products"), MATRIX.T @ MATRIX)


@pytest.mark.parametrize("device", ["cpu", "reference", "model"])
def test_vertices_read_any_view(graph, device):
    assert_computes_gram_matrix(gram_matrix(graph, device=device))


def test_lists_and_initial_values(graph):
    matrix, out, sums = graph.constant(MATRIX), graph.variable(np.float32, ()), graph.compute_set()
    vertex = sums.add("WeightedSums", out=out)
    vertex.connect("rows", [matrix[0], matrix[1:, 0]])
    vertex.set("weights", np.array([1, 10]))
    vertex.set("runs", 5)
    graph.output("out", out)
    engine = engine_for(graph, sums)
    assert [engine.evaluate()["out"] for _ in range(2)] == [1131, 1132]


def test_checked_codelets_catch_a_bad_index(graph):
    matrix, dots = graph.constant(MATRIX), graph.compute_set()
    dots.add("Dot", a=matrix[0], b=matrix[1, :2], out=graph.variable(np.float32, ()))
    with pytest.raises(plait.Error, match=r"Dot.*index"):
        engine_for(graph, dots).run()


def test_codelets_come_from_files_and_from_ahead_of_time(tmp_path):
    (tmp_path / "dot.cpp").write_text(SOURCE)
    plait.compile_codelets([tmp_path / "dot.cpp"], tmp_path / "dot.so", **OPTIONS)
    for name, options in [("dot.cpp", OPTIONS), ("dot.so", {})]:
        graph = plait.Graph()
        graph.add_codelets(tmp_path / name, **options)
        assert_computes_gram_matrix(gram_matrix(graph))


def test_two_writers_are_refused(graph):
    row, out, dots = graph.constant(MATRIX[0]), graph.variable(np.float32, (), "shared"), graph.compute_set()
    for _ in range(2):
        dots.add("Dot", a=row, b=row, out=out)
    with pytest.raises(plait.InputError, match="shared"):
        engine_for(graph, dots)


def test_the_model_counts_cycles_and_bytes(graph):
    large = graph.variable(np.uint8, 5000, "large")
    graph.set_tile(large, 2)
    graph.host_read("large", large)
    engine = gram_matrix(graph, device="model")
    engine.run()
    engine.run()
    profile = engine.tile_profile()
    (dots,) = (step for step in profile.steps if step.compute_cycles >= 500)
    assert (dots.label, dots.runs) == ("dots", 2)
    assert profile.cycles >= 2 * (dots.compute_cycles + dots.exchange_cycles + dots.sync_cycles)
    assert profile.machine == graph.machine
    assert [size > 4096 for size in profile.tile_bytes] == [False, False, True, False]
    largest = profile.overflows[0]
    assert (largest.tile, largest.variable, largest.bytes) == (2, "large", 5000)
    assert "Memory Usage:" in profile.summary
    assert max(profile.tile_cycles) == 2 * dots.compute_cycles
    assert "<td>large</td>" in profile.html


def test_mappings_are_read_back_as_ranges():
    graph = plait.Graph(plait.TileMachine(tiles=3))
    x = graph.variable(np.float32, (2, 4))
    graph.map_linearly(x, grain=4)
    graph.set_tile(x[:, 3], 2)
    assert graph.tile_mapping(x) == [[range(3)], [range(4, 7)], [range(3, 4), range(7, 8)]]


def test_machines_are_those_of_the_library():
    assert plait.Graph().machine == plait.TileMachine.mk2()
    assert plait.TileMachine.mk1() == plait.TileMachine(1216, 256 << 10, 1600e6)
    odd = plait.TileMachine(1, 2, 3, 4, 5, 6)
    assert plait.Graph(odd).machine == odd


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda graph, x: graph.set_tile(x, 4), "tile 4"),
        (lambda graph, x: graph.add_codelet_source(SOURCE, flags="-O2"), "flags must be a list, not str"),
        (lambda graph, x: graph.add_codelet_source("\nint x = y;"), ":2:"),
        (lambda graph, x: graph.add_codelets("missing.cpp"), "missing.cpp"),
        (lambda graph, x: graph.compute_set().add("Dot", a=MATRIX), "a must be a plait.Tensor"),
        (lambda graph, x: graph.compute_set().add("WeightedSums").set("runs", "1"), "not str"),
        (lambda graph, x: plait.Graph(plait.TileMachine(tiles=0)), "tile"),
        (lambda graph, x: plait.Graph(plait.TileMachine(tiles=1.5)), "tiles must be an integer"),
    ],
)
def test_misuse_is_refused(graph, misuse, message):
    with pytest.raises(plait.InputError, match=message):
        misuse(graph, graph.variable(np.float32, 2))
