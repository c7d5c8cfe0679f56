"""Loops, streams, faults and host work, where the device runs ahead of the host."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gpu_support import Sample, noise

import plait

small = pytest.mark.small


def collatz(device):
    """An Engine that counts the steps from its input to 1, and sends each number on the way."""
    s, test, body = Sample(), plait.Program(), plait.Program()
    n, steps = (s.graph.variable(np.int64, ()) for _ in range(2))
    s.copy(s.input(1), n)
    s.copy(s.graph.constant(np.int64(0)), steps)
    body.send(n, "trail")
    body.copy(body.where(body.equal(body.rem(n, 2), 0), body.div(n, 2), body.add(body.mul(n, 3), 1)), n)
    body.copy(body.add(steps, 1), steps)
    s.repeat_while(test, test.less(1, n), body)
    return s.engine(device, steps, n)


@small
def test_a_loop_stops_where_it_would_if_it_were_watched(gpu):
    engine, trail = collatz(gpu), []
    engine.connect("trail", lambda n: trail.append(int(n)))
    for start, steps in [(1, 0), (2, 1), (27, 111), (7, 16), (14, 17), (6, 8)]:  # OEIS A006577
        trail.clear()
        assert list(engine.evaluate({"0": np.int64(start)}).values()) == [steps, 1]
        assert len(trail) == steps
    assert trail == [6, 3, 10, 5, 16, 8, 4, 2]


@small
@pytest.mark.parametrize("size", [5, 700])
def test_a_kernel_carries_the_scalars_the_send_and_the_test_that_follow_it(gpu, size):
    """With several groups, all must finish the iteration in which the first of them ends the loop."""
    s, body, sent = Sample(), plait.Program(), []
    x, count = s.graph.variable(np.float32, size), s.graph.variable(np.float32, ())
    s.copy(s.input(np.ones(size, np.float32)), x)
    s.copy(s.graph.constant(np.float32(0)), count)
    peak = body.reduce("max", x, [0]).reshape([])
    body.copy(body.add(count, 1), count)
    goes_on = body.less(count, s.input(np.float32(0)))
    body.copy(body.add(x, peak), x)
    body.send(count, "count")
    s.repeat_while(body, goes_on, plait.Program())
    engine = s.engine(gpu, x)
    assert "+ send + break" in engine.describe()
    engine.connect("count", lambda value: sent.append(float(value)))
    for times in (1, 16, 19, 3):
        sent.clear()
        assert engine.evaluate(s.inputs | {"1": np.float32(times)})["y0"].tolist() == [2**times] * size
        assert sent == list(range(1, times + 1))
    engine.bind_input("0", s.inputs["0"])
    engine.bind_input("1", np.array(3, np.float32))
    engine.bind_output("y0", np.zeros(size, np.float32))
    assert {step.runs for step in engine.profile()} == {1, 3}


def test_a_callback_that_raises_stops_the_loop_and_the_engine_runs_again(gpu):
    engine = collatz(gpu)
    engine.connect("trail", lambda n: 1 // (int(n) - 5))
    with pytest.raises(ZeroDivisionError):
        engine.evaluate({"0": np.int64(6)})
    assert engine.evaluate({"0": np.int64(16)})["y0"] == 4


def test_a_profile_counts_the_runs_of_each_step(gpu):
    engine = collatz(gpu)
    engine.connect("trail", lambda n: None)
    engine.bind_input("0", np.array(6))
    for port in engine.outputs:
        engine.bind_output(port.name, np.zeros((), np.int64))
    profile = engine.profile()
    assert {step.runs for step in profile} == {1, 8, 9}
    assert all(step.seconds > 0 for step in profile)


def test_more_sends_than_the_mailbox_holds_arrive_in_order(gpu):
    s, body = Sample(), plait.Program()
    x = s.graph.variable(np.int64, (31,))
    body.copy(body.add(x, 1), x)
    body.send(x[::3], "out")
    s.repeat(300, body)
    engine, received = s.engine(gpu), np.zeros((300, 11), np.int64)
    engine.connect("out", received)
    engine.run()
    np.testing.assert_array_equal(received, np.arange(1, 301)[:, None] * np.ones(11))


@small
def test_branches_streams_and_state_that_lasts(gpu):
    s, add, double, body = Sample(), plait.Program(), plait.Program(), plait.Program()
    x, choice = s.graph.variable(np.float32, (40, 3)), s.graph.variable(np.int32, ())
    add.receive("in", x[:, 1])
    double.copy(double.mul(x, 2), x)
    body.receive("choice", choice)
    body.switch_on(choice, {3: add}, double)
    body.send(x, "out")
    s.repeat(3, body)
    s.copy(s.input(noise(4, 3)), plait.concat([x[1:2], x[7:8], x[5:6], x[30:31]]))
    s.copy(s.input(noise(3)), plait.concat([x[9, :1], x[2, 1:2], x[4, :1]]))
    s.graph.host_read("x", x)
    s.graph.host_write("first", x[:, 0])

    def story(device):
        engine, sent = s.engine(device), np.zeros((6, 40, 3), np.float32)
        engine.connect("in", noise(2, 40))
        engine.connect("choice", np.array([3, 0, 3, 1, 3, 5], np.int32))
        engine.connect("out", sent)
        engine.write("first", noise(40))
        for _ in range(2):
            engine.evaluate(s.inputs)
        return sent, engine.read("x"), engine.clone().read("x")

    for got, want in zip(story(gpu), story("reference"), strict=True):
        np.testing.assert_array_equal(got, want)


@small
def test_only_the_sends_before_a_fault_arrive(gpu):
    s, sent = Sample(), []
    x = s.input(np.arange(5))
    s.send(x[3:4], "out")
    s.send(s.gather(x, s.input([9])), "out")
    engine = s.engine(gpu)
    engine.connect("out", lambda values: sent.append(values[0]))
    with pytest.raises(plait.InputError, match="index 9 is out of range"):
        engine.evaluate(s.inputs)
    assert sent == [3]


@small
def test_faults_are_named_and_leave_the_engine_usable(gpu):
    s = Sample()
    x, index, divisor = s.input(np.arange(5)), s.input([1]), s.input([1])
    engine = s.engine(gpu, s.div(s.gather(x, index), divisor))
    with pytest.raises(plait.InputError, match="gather: index -6 is out of range for an axis of extent 5"):
        engine.evaluate({**s.inputs, "1": np.array([-6])})
    with pytest.raises(plait.InputError, match="integer division by zero"):
        engine.evaluate({**s.inputs, "2": np.array([0])})
    assert engine.evaluate({**s.inputs, "1": np.array([4]), "2": np.array([2])})["y0"] == [2]


def test_arrays_larger_than_the_pinned_buffer(gpu):
    s = Sample()
    values = np.arange(5_000_003, dtype=np.int64)
    np.testing.assert_array_equal(s.engine(gpu, s.neg(s.input(values))).evaluate(s.inputs)["y0"], -values)


def test_clones_run_at_once(gpu):
    def steps(engine):
        engine.connect("trail", lambda n: None)
        return [engine.evaluate({"0": np.int64(start)})["y0"] for start in (27, 7, 6) * 5]

    engine = collatz(gpu)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(steps, [engine.clone() for _ in range(4)])) == [[111, 16, 8] * 5] * 4


def test_full_memory_is_the_machines_failure(gpu):
    graph = plait.Graph()
    graph.host_read("corner", graph.variable(np.uint8, (1 << 40,))[:1])
    with pytest.raises(plait.MachineError, match="out of memory"):
        plait.Engine(graph, plait.Program(), device=gpu, max_memory=1 << 50).read("corner")


def test_a_forked_child_is_refused_and_does_not_hang(gpu):
    s = Sample()
    engine = s.engine(gpu, s.neg(s.input(np.arange(3))))
    engine.evaluate(s.inputs)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            engine.evaluate(s.inputs)
        except plait.MachineError as error:
            del engine
            os._exit(0 if "fork" in str(error) else 2)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_codelets_on_opencl_run_on_the_host_with_a_warning(gpu):
    if not gpu.startswith("opencl"):
        pytest.skip("CUDA runs codelets itself")
    s, body = Sample(), plait.Program()
    s.graph.add_codelet_source("""
        #include <plait/vertex.hpp>
        struct Count : plait::Vertex {
          plait::InOut<plait::Vector<long>> xs;
          int runs;
          void compute() { ++runs; for (long& x : xs) x += runs; }
        };""")
    x = s.graph.variable(np.int64, (3, 2))
    count = s.graph.compute_set()
    count.add("Count", xs=x[:, 0])
    body.execute(count)
    body.copy(body.add(x, 10), x)
    s.repeat(3, body)
    with pytest.warns(RuntimeWarning, match="runs on the host: compute set"):
        engine = s.engine(gpu, x)
    assert "host 1 vertices" in engine.describe()
    assert engine.evaluate()["y0"].tolist() == [[36, 30]] * 3
