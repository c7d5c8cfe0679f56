"""An appended inference that fails raises from the run, unless its status is read."""

import numpy as np
import pytest

import plait
from plait.bp import STATUSES, FactorGraph

FINE = np.zeros((3, 2))
CLASH = np.array([[0, -np.inf], [0, 0], [-np.inf, 0]])


def equal_bits():
    factors = FactorGraph()
    factors.add_variables(3, 2)
    factors.add_parity_checks([[0, 1], [1, 2]])
    return factors


class Appended:
    def __init__(self, factors=None, shape=(3, 2), **settings):
        self.graph, self.program = plait.Graph(), plait.Program()
        unaries = self.graph.input("unaries", "float64", shape)
        self.results = plait.bp.append(self.graph, self.program, factors or equal_bits(), unaries, **settings)

    def run(self, unaries):
        return plait.Engine(self.graph, self.program).evaluate({"unaries": unaries})


def check_a_batch_in_a_loop_and_a_branch(device, method):
    appended = Appended(shape=(4, 3, 2), method=method)
    graph, turn, program = appended.graph, plait.Program(), plait.Program()
    turn.if_else(graph.input("wanted", bool, ()), appended.program)
    program.repeat(2, turn)
    graph.output("p", appended.results["marginals"])
    engine = plait.Engine(graph, program, device=device)
    bad = np.stack([FINE, CLASH, FINE, CLASH])
    with pytest.raises(plait.InputError, match=r"case 1: no assignment is possible.* reads the status"):
        engine.evaluate({"unaries": bad, "wanted": np.array(True)})
    engine.evaluate({"unaries": bad, "wanted": np.array(False)})
    good = engine.evaluate({"unaries": np.stack([FINE] * 4), "wanted": np.array(True)})
    np.testing.assert_allclose(good["p"], 0.5)


@pytest.mark.parametrize("method", ["bp", "exact"])
@pytest.mark.parametrize("device", ["cpu", "reference", "model"])
def test_a_contradiction_raises_and_leaves_the_engine_usable(device, method):
    check_a_batch_in_a_loop_and_a_branch(device, method)


def test_a_gpu_raises_too(gpu):
    check_a_batch_in_a_loop_and_a_branch(gpu, "exact")


@pytest.mark.parametrize("reader", ["output", "statement", "host read"])
def test_any_reader_of_the_status_takes_over(reader):
    appended = Appended()
    graph, status = appended.graph, appended.results["status"]
    if reader == "host read":
        graph.host_read("status", status)
    else:
        graph.output("status", status if reader == "output" else appended.program.add(status, 0))
    engine = plait.Engine(graph, appended.program)
    outputs = engine.evaluate({"unaries": CLASH})
    assert STATUSES[outputs["status"] if outputs else engine.read("status")] == "contradiction"


def test_only_the_default_iteration_limit_is_a_failure():
    chain = FactorGraph()
    cells = chain.add_variables(600, 2)
    chain.add_parity_checks(np.stack([cells[:-1], cells[1:]], 1))
    unaries = np.zeros(chain.shape)
    unaries[0, 1] = 1
    settings = {"method": "bp", "schedule": "parallel"}
    with pytest.raises(plait.InputError, match="has not converged"):
        Appended(chain, chain.shape, **settings).run(unaries)
    for limit, sweeps in [("max_iter", 7), ("iterations", 7), ("max_iter", 500)]:
        appended = Appended(chain, chain.shape, **settings, **{limit: sweeps})
        appended.graph.output("sweeps", appended.results["iterations"])
        assert appended.run(unaries)["sweeps"] == sweeps
