import contextlib
import gc
import io
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import plait


def floats(*values):
    return np.array(values, np.float32)


@pytest.fixture
def accumulator():
    """Program 0 adds the input to a total, and program 1 clears that."""
    graph, add, clear = plait.Graph(), plait.Program(), plait.Program()
    total = graph.variable(np.float32, 2, "total")
    add.copy(add.add(total, graph.input("x", np.float32, 2)), total)
    clear.copy(graph.constant(floats(0, 0)), total)
    graph.output("total", total)
    graph.output("first", total[0])
    graph.host_read("total", total)
    graph.host_write("total", total)
    return plait.Engine(graph, [add, clear])


def make_doubler(**options):
    """Sends on twice what it receives, two elements at a time, three times in a run."""
    graph, body, program = plait.Graph(), plait.Program(), plait.Program()
    pair = graph.variable(np.float32, 2)
    body.receive("in", pair)
    body.send(body.mul(pair, 2), "out")
    program.repeat(3, body)
    return plait.Engine(graph, program, **options)


@pytest.fixture
def doubler():
    return make_doubler()


def test_ports_are_in_the_order_declared(accumulator):
    ports = [(port.name, port.shape, port.dtype) for port in accumulator.inputs + accumulator.outputs]
    assert ports == [("x", (2,), np.float32), ("total", (2,), np.float32), ("first", (), np.float32)]
    assert list(accumulator.evaluate({"x": floats(1, 2)})) == ["total", "first"]


def test_variables_last_from_run_to_run_but_not_into_a_clone(accumulator):
    inputs = {"x": floats(1, 9, 2)[::2]}
    accumulator.write("total", floats(10, 20).reshape(2, 1))
    before = accumulator.read("total")
    assert accumulator.evaluate(inputs)["total"].tolist() == [11, 22]
    assert accumulator.clone().evaluate(inputs)["total"].tolist() == [1, 2]
    assert accumulator.evaluate(inputs, 1)["total"].tolist() == [0, 0]
    assert before.tolist() == [10, 20]


def test_bound_arrays_are_used_in_place_and_kept_alive(accumulator, dlpack_only):
    x, total, first = floats(1, 2), floats(0, 0), np.zeros((), np.float32)
    accumulator.bind_input("x", dlpack_only(x))
    accumulator.bind_output("total", total)
    accumulator.bind_output("first", first)
    first = weakref.ref(first)
    accumulator.run()
    x *= 10
    steps = accumulator.profile()
    assert (total.tolist(), first()) == ([11, 22], 11)
    assert all(step.seconds >= 0 and step.runs == 1 for step in steps)
    assert steps[0].kernel in accumulator.describe()
    accumulator.bind_output("first", np.zeros((), np.float32))
    assert first() is None


def test_a_constant_is_as_it_was_when_made():
    graph, values = plait.Graph(), floats(1, 2)
    graph.output("y", graph.constant(values))
    values[:] = 0
    assert plait.Engine(graph, plait.Program()).evaluate()["y"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "array", [np.zeros(4, "f")[::2], np.zeros(2, ">f4"), np.zeros(9, "B")[1:].view("f"), np.float32(0)]
)
def test_an_array_that_would_need_a_copy_is_refused(accumulator, doubler, array):
    for use, name in [
        (accumulator.bind_input, "x"),
        (accumulator.bind_output, "total"),
        (doubler.connect, "out"),
    ]:
        with pytest.raises(plait.InputError, match="used in place"):
            use(name, array)


def test_a_read_only_array_is_only_read(accumulator, doubler):
    frozen = np.frombuffer(bytes(8), np.float32)
    accumulator.bind_input("x", frozen)
    doubler.connect("in", frozen)
    for use, name in [(accumulator.bind_output, "total"), (doubler.connect, "out")]:
        with pytest.raises(plait.InputError, match="read-only"):
            use(name, frozen)


def test_buffers_go_round(doubler):
    results = np.zeros((6, 2), np.float32)
    doubler.connect("in", floats(1, 2, 3, 4))
    doubler.connect("out", results)
    doubler.run()
    doubler.run()
    assert results.tolist() == [[2, 4], [6, 8]] * 3


def test_callbacks_may_keep_their_arrays():
    doubler, given, sent = make_doubler(), [], []

    def fill(array):
        given.append(array)
        array[...] = len(given)

    doubler.connect("in", fill)
    doubler.connect("out", sent.append)
    doubler.run()
    del doubler
    assert np.array(given).tolist() == [[1, 1], [2, 2], [3, 3]]
    assert np.array(sent).tolist() == [[2, 2], [4, 4], [6, 6]]


def test_a_callback_that_returns_its_values_is_refused(doubler):
    doubler.connect("in", lambda array: floats(1, 2))
    doubler.connect("out", floats(0, 0))
    with pytest.raises(plait.InputError, match="must fill"):
        doubler.run()


def test_a_callback_that_reads_may_return_anything(doubler):
    total = floats(0, 0)
    doubler.connect("in", floats(1, 2))
    doubler.connect("out", lambda array: np.add(total, array, out=total))
    doubler.run()
    assert total.tolist() == [6, 12]


@pytest.mark.parametrize(
    "error", [ValueError("why"), KeyboardInterrupt(), StopIteration(), plait.InputError("why")]
)
def test_a_callbacks_exception_comes_out_unchanged(doubler, error):
    def fail(array):
        raise error

    results = floats(0, 0)
    doubler.connect("in", fail)
    doubler.connect("out", results)
    with pytest.raises(type(error)) as raised:
        doubler.run()
    assert raised.value is error
    doubler.connect("in", floats(1, 2))
    doubler.run()
    assert results.tolist() == [2, 4]


def test_a_callback_may_use_any_engine_but_its_own(doubler, accumulator):
    doubler.connect("in", floats(1, 2))
    doubler.connect("out", lambda array: doubler.run())
    with pytest.raises(plait.InputError, match="object that is calling it"):
        doubler.run()
    doubler.connect("out", lambda array: accumulator.evaluate({"x": array}))
    doubler.run()
    assert accumulator.read("total").tolist() == [6, 12]


def test_fast_math_does_not_reach_into_a_callback():
    doubler, halves = make_doubler(math="fast"), []
    doubler.connect("in", floats(1, 2))
    doubler.connect("out", lambda array: halves.append(sys.float_info.min / 2))
    doubler.run()
    assert min(halves) > 0


def test_an_engine_in_a_cycle_with_its_callback_is_collected():
    doubler = make_doubler()
    doubler.connect("out", lambda array, engine=doubler: None)
    doubler = weakref.ref(doubler)
    gc.collect()
    assert doubler() is None


def test_print_follows_sys_stdout_even_after_it_fails():
    graph, program = plait.Graph(), plait.Program()
    program.print("v", graph.constant(floats(1, 1.5)))
    engine = plait.Engine(graph, program)
    with contextlib.redirect_stdout(io.StringIO()) as closed:
        closed.close()
        with pytest.raises(ValueError, match="closed file"):
            engine.run()
    with contextlib.redirect_stdout(io.StringIO()) as out:
        engine.run()
    assert out.getvalue() == "v: [1.0000000 1.5000000]\n"


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda engine: engine.run(), "x"),
        (lambda engine: engine.run(-1), "program=-1 is out of range"),
        (lambda engine: engine.evaluate({"x": floats(1, 2)}, 2), "program"),
        (lambda engine: engine.evaluate([floats(1, 2)]), "inputs must be a dict"),
        (lambda engine: engine.evaluate({"x": np.ones(2)}), "float64"),
        (lambda engine: engine.write("total", [1, 2]), "not list"),
        (lambda engine: engine.read("sum"), "sum"),
        (lambda engine: engine.connect("nowhere", print), "nowhere"),
        (lambda engine: engine.tile_profile(), "model"),
        (lambda engine: plait.Engine(plait.Graph(), None), "programs must be a list"),
        (lambda engine: plait.Engine(plait.Graph(), plait.Program(), device="abacus"), "abacus"),
    ],
)
def test_misuse_is_refused(accumulator, misuse, message):
    with pytest.raises(plait.InputError, match=message):
        misuse(accumulator)


def test_memory_can_be_limited():
    graph = plait.Graph()
    graph.host_read("large", graph.variable(np.float32, 2**20))
    with pytest.raises(plait.InputError, match="limit"):
        plait.Engine(graph, plait.Program(), max_memory=2**20)


def test_threads_take_turns_at_an_engine(accumulator):
    with ThreadPoolExecutor(4) as pool:
        totals = pool.map(lambda _: accumulator.evaluate({"x": floats(1, 1)})["first"], range(2000))
    assert sorted(totals) == list(range(1, 2001))


def test_threads_build_and_compile_one_graph():
    graph = plait.Graph()

    def count_to(n):
        program, total, result = plait.Program(), graph.variable(np.int32, ()), np.zeros((), np.int32)
        for _ in range(n):
            total = program.add(total, 1)
        program.send(total, "total")
        engine = plait.Engine(graph, program, threads=1)
        engine.connect("total", result)
        engine.run()
        return result

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_to, range(60))) == list(range(60))


def test_run_releases_the_gil():
    """The loop ends only if Python, on another thread, sets its flag."""
    graph, poll, program = plait.Graph(), plait.Program(), plait.Program()
    flag, is_set, has_started = graph.variable(bool, ()), np.zeros((), bool), np.zeros((), bool)
    poll.send(graph.constant(np.True_), "started")
    poll.receive("flag", flag)
    program.repeat_until(poll, flag, plait.Program())
    engine = plait.Engine(graph, program)
    engine.connect("flag", is_set)
    engine.connect("started", has_started)
    runner = threading.Thread(target=engine.run, daemon=True)
    runner.start()
    while runner.is_alive():
        is_set[...] = has_started
    assert is_set
