"""Tables, traces, pages and result files from Python. tests/cli/test_cli_html.py checks the figures."""

import dataclasses
import functools
import html
import json
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import plait
from plait import bp, report, sparse

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
PEAKS = report.Peaks(1e9, 1e9)


def cells(page):
    """Of the last table."""
    page = page.split("<table")[-1]
    return [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in page.split("<tr")[2:]]


@pytest.fixture(scope="module")
def steps():
    graph, program = plait.Graph(), plait.Program()
    x = graph.constant(np.ones((4, 4), np.float32))
    graph.output("y", program.softmax(program.matmul(graph.input("x", "float32", (4, 4)), x)))
    engine = plait.Engine(graph, program)
    engine.bind_input("x", np.zeros((4, 4), np.float32))
    engine.bind_output("y", np.zeros((4, 4), np.float32))
    return engine.profile()


@pytest.fixture
def graph():
    """Its variables have different numbers of states."""
    graph = bp.FactorGraph()
    graph.add_variable("a", ["no", "<yes>"])
    graph.add_variable("b", 3)
    graph.add_tables(["a", "b"], [[1, 0, 1], [1, 4, 1]])
    return graph


def test_a_trace_has_each_step_in_microseconds(steps):
    events = json.loads(report.to_chrome_trace(steps))["traceEvents"]
    assert len(events) >= 2
    assert [(event["args"]["kernel"], event["ts"], event["dur"]) for event in events] == [
        (step.kernel, step.start * 1e6, step.seconds * 1e6) for step in steps
    ]


def test_a_profile_lists_each_step(steps):
    kernels = [step.kernel for step in steps]
    assert [row[1] for row in cells(report.to_html(steps, PEAKS))] == kernels
    lines = report.to_table(steps, PEAKS).split("\n\n")[0].splitlines()[1:-2]
    assert all(kernel in line for kernel, line in zip(kernels, lines, strict=True))


def test_a_profile_ends_with_totals_by_kind(steps):
    times = [("add", 0.001), ("conv", 0.002), ("add", 0.005)]
    steps = [dataclasses.replace(steps[0], kernel=kernel, seconds=t, flops=0, bytes=0) for kernel, t in times]
    lines = report.to_table(steps, PEAKS).split("\n\n")[1].splitlines()[1:]
    assert [line.split() for line in lines] == [
        ["2", "6.00", "ms", "75.0%", "add"],
        ["1", "2.00", "ms", "25.0%", "conv"],
    ]


def test_a_kernel_that_passes_the_peak_sets_its_own_roof(steps):
    work = [("winograd", 4e9, 0), ("winograd", 2e9, 0), ("conv", 5e8, 0), ("add", 0, 3e9), ("add", 0, 6e8)]
    steps = [dataclasses.replace(steps[0], kernel=k, seconds=1, flops=f, bytes=b) for k, f, b in work]
    shares = ["100%", "50%", "50%", "100%", "20%"]
    assert [line.split()[5] for line in report.to_table(steps, PEAKS).splitlines()[1:6]] == shares
    page = report.to_html(steps, PEAKS)
    assert [row[-1] for row in cells(page)] == shares
    assert "the best seen: 4.0 GFLOP/s, 3.0 GB/s" in page
    assert sorted(cells(page.split("</table>")[0])) == [
        ["add", "2", "2.00 s", "40.0%", "", "1.8", "60%"],
        ["conv", "1", "1.00 s", "20.0%", "0.5", "", "50%"],
        ["winograd", "2", "2.00 s", "40.0%", "3.0", "", "75%"],
    ]


def test_the_path_that_fused_layers_share_is_written_once(steps):
    labels = ["/block.0/dense/MatMul + /block.0/dense/Add + /block.0/Add", "/a/Conv + /b/Relu", "ab + ac"]
    page = report.to_html([dataclasses.replace(steps[0], label=label) for label in labels], PEAKS)
    assert [row[2] for row in cells(page)] == ["/block.0/{dense/MatMul + dense/Add + Add}", *labels[1:]]


def profile(graph, program, **inputs):
    engine = plait.Engine(graph, program)
    for name, array in inputs.items():
        engine.bind_input(name, array)
    for port in engine.outputs:
        engine.bind_output(port.name, np.zeros(port.shape, port.dtype))
    return engine.profile()


def test_work_is_counted_at_the_length_and_not_the_capacity():
    graph, program = plait.Graph(), plait.Program()
    rows = program.head(graph.input("x", np.float32, (1000, 16)), 0, graph.input("count", np.int64, ()))
    graph.output("y", program.matmul(rows, graph.constant(np.ones((16, 8), np.float32))))
    steps = profile(graph, program, x=np.ones((1000, 16), np.float32), count=np.array(10))
    (product,) = (step for step in steps if step.kernel == "matmul")
    assert (product.flops, product.bytes) == pytest.approx((2 * 10 * 16 * 8, 4 * (160 + 128 + 80)))


def test_a_lookup_counts_only_the_rows_that_it_reads():
    graph, program = plait.Graph(), plait.Program()
    table = graph.input("table", np.float32, (1000, 16))
    graph.output("y", program.gather(table, graph.input("rows", np.int64, 3)))
    (step,) = profile(graph, program, table=np.ones((1000, 16), np.float32), rows=np.arange(3))
    assert step.bytes == 2 * 3 * 16 * 4 + 3 * 8


@pytest.mark.parametrize(
    ("entries", "verdict"),
    [
        ([[2, 1], [1, 3]], "yes"),
        ([[2, 0.1 + 0.2], [0.3, 3]], "yes, to rounding"),
        ([[1e30, 1], [2, 3]], "no, but its pattern is"),
        ([[2, 1], [0, 3]], "no"),
        ([[2, 1, 1], [1, 3, 1]], "no: it is not square"),
        ([[2, 1j], [-1j, 3]], "Hermitian"),
        ([[2, 1j], [1j, 3]], "complex symmetric, not Hermitian"),
        ([[np.nan, 1], [1, 3]], "unknown: some entries are not finite"),
    ],
)
def test_the_page_of_a_matrix_says_whether_it_is_symmetric(entries, verdict):
    assert f"<dt>symmetric</dt><dd>{verdict}</dd>" in report.to_html(sparse.Matrix(np.array(entries) * 1.0))


def laplacian(side, axes):
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return functools.reduce(sp.kronsum, [line] * axes)


@pytest.mark.parametrize(
    "matrix",
    [
        laplacian(10, 2),
        laplacian(30, 3),
        laplacian(30, 3) + sp.eye_array(27_000) * 50 + sp.eye_array(27_000, k=1),
        sp.vstack([laplacian(5, 2)] * 2),
    ],
    ids=["small", "large", "dominant", "tall"],
)
def test_the_page_of_a_matrix_foretells_the_first_attempt(matrix):
    first = sparse.solve(sparse.Matrix(matrix), np.ones(matrix.shape[0])).attempts[0]
    name = first.method if first.precond == "none" else f"{first.method} with {first.precond}"
    assert f"<dt>auto would try</dt><dd>{name};" in report.to_html(sparse.Matrix(matrix))


def test_the_page_of_a_network_is_for_its_inputs_and_device():
    model = plait.load(DIGITS, device="reference")
    page = report.to_html(model, {"image": np.zeros((3, 1, 8, 8), np.float32)}, title="<Digits>")
    for text in ["<h1><Digits></h1>", "float32 [3, 10]", "<dd>reference</dd>", "After fusion", "Arena"]:
        assert text in html.unescape(page)
    assert "<Digits>" not in page


def test_the_page_of_a_solve_has_its_history():
    matrix = sparse.Matrix.from_triplets(range(5), range(5), [1.0, 2, 3, 4, 5], (5, 5))
    assert "5 x 5, 5 entries" in report.to_html(matrix)
    solution = sparse.solve(matrix, np.ones(5), method="cg", precond="none")
    page = report.to_html(matrix, solution)
    assert cells(page)[0][:4] == ["cg", "none", "converged", str(solution.iterations)]
    assert page.count("<circle") == len(solution.history)


def test_the_page_of_a_graph_that_has_no_file(graph):
    assert report.to_html(graph).count("<circle") == 2
    rows = cells(report.to_html(graph, bp.Solver(graph, dtype="float32").run()))
    assert html.unescape(rows[1][1]) == "<yes>" != rows[1][1]
    np.testing.assert_allclose([float(row[2]) for row in rows], [0.25, 0.75, 0.25, 0.5, 0.25])


@pytest.mark.parametrize(
    ("task", "numbers"),
    [("mar", [2, 2, 0.25, 0.75, 3, 0.25, 0.5, 0.25]), ("map", [2, 1, 1]), ("pr", [np.log10(8)])],
)
def test_a_result_is_written_in_uai_format(graph, tmp_path, task, numbers):
    bp.write_uai(tmp_path / "result", graph, bp.Solver(graph, task=task).run())
    heading, line = (tmp_path / "result").read_text().splitlines()
    assert heading == task.upper()
    np.testing.assert_allclose([float(word) for word in line.split()], numbers)


def test_a_result_that_cannot_be_written_leaves_the_file_alone(graph, tmp_path):
    path = tmp_path / "result"
    path.write_text("precious")
    other = bp.FactorGraph()
    other.add_variables(2, 1)
    with pytest.warns(plait.ConvergenceWarning):
        contradiction = bp.Solver(graph).run({"a": 0, "b": 1})
    for subject, result, message in [
        (graph, contradiction, "a contradiction has no answer"),
        (graph, bp.Solver(graph).run([{}, {}]), "not of a batch"),
        (other, bp.Solver(graph).run(), "marginals of the shape"),
        (other, bp.Solver(graph, task="map").run(), "state 1"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            bp.write_uai(path, subject, result)
    assert path.read_text() == "precious"


def test_wrong_arguments_are_named(graph, steps):
    for arguments, message in [
        ((graph, PEAKS), r"not \(FactorGraph, Peaks\)"),
        ((steps,), r"\(steps, peaks\), not \(list, NoneType\)"),
        (([1], PEAKS), "must come from Engine.profile"),
        ((steps, report.Peaks(0, 1)), "must be positive"),
    ]:
        with pytest.raises(plait.InputError, match=message):
            report.to_html(*arguments)
