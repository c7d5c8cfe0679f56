"""Networks whose shapes depend on their data."""

import numpy as np


def test_a_selection_is_profiled(plait):
    nodes = [("NonZero", ["x"], "places"), ("Gather", ["x", "places"], "y")]
    model = plait.model(nodes, {"x": [4]}, {"y": None})
    done = plait("run", model, "-i", plait.array(np.float32([0, 5, 0, 7])), "--profile")
    assert "y: float32 [1, 2]" in done.stdout
    assert "gather" in done.stdout


def test_several_plans_are_run_and_timed_but_not_profiled(plait):
    model = plait.model([("Unique", ["x"], "y")], {"x": [4]}, {"y": None})
    done = plait("run", model, "-i", plait.array(np.float32([0, 5, 0, 7])), "--profile")
    assert "y: float32 [3]" in done.stdout
    assert "several plans" in done.stderr
    timing = plait.json("bench", model)
    assert timing["runs"] > 0
    assert timing["flops"] is None
