import numpy as np
import pytest

from bench.harness import Table

ENGINES = ["Plait", "Peer"]
ONES = np.ones(4)


def test_ratios_are_the_peers_cost_over_ours(capsys):
    table = Table("times", 1, ENGINES)
    table.add("a", [1, 8], [ONES, ONES + 1e-5], 1e-4)
    table.add("b", [2, 1], [ONES, ONES], 1e-4)
    table.summarize()
    assert table.agreed
    *_, mean, worst = capsys.readouterr().out.splitlines()
    assert mean.split() == ["geometric", "mean", "2.00x"]
    assert worst.split() == ["worst", "0.50x"]


@pytest.mark.parametrize("answer", [ONES + 1e-3, ONES * np.nan, ONES[:1], ONES[None]])
def test_a_wrong_answer_is_a_mismatch(answer, capsys):
    table = Table("times", 1, ENGINES)
    table.add("a", [1, 1], [answer, ONES], 1e-4)
    assert not table.agreed
    assert "MISMATCH" in capsys.readouterr().out
