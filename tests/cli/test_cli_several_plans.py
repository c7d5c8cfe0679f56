"""Networks whose shapes depend on their data have no single Engine."""

import numpy as np


def test_they_are_run_and_timed_but_not_profiled(plait):
    nodes = [("NonZero", ["x"], "places"), ("Gather", ["x", "places"], "y")]
    model = plait.model(nodes, {"x": [4]}, {"y": None})
    done = plait("run", model, "-i", plait.array(np.float32([0, 5, 0, 7])), "--profile")
    assert "y: float32 [1, 2]" in done.stdout
    assert "depend on its data" in done.stderr
    timing = plait.json("bench", model)
    assert timing["runs"] > 0
    assert timing["flops"] is None
