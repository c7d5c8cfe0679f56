from xml.etree import ElementTree

import numpy as np
import pytest

from bench import chart, peers
from bench.harness import Table
from bench.results import JOBS, Results, Row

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


def two_peers_on_two_threads(folder):
    kept = Results(folder, ["a processor"])
    for threads, cost in [(1, 4), (2, 2.5)]:
        kept.add(Row(JOBS, "a < b", threads, cost, {"Slow": 8, "Quick": 3}, 1e-7, "", [9 * threads, 5]))
    return kept


def test_results_are_written_with_the_ratio_to_each_peer_and_to_the_best(tmp_path):
    kept = two_peers_on_two_threads(tmp_path)
    assert Results.read(tmp_path / "results.json").rows == kept.rows
    assert (tmp_path / "results.md").read_text().splitlines()[-3::2] == [
        "| 1 / 2 threads | Plait | Slow | Quick | the best peer | speed-up | peak MiB of each | difference |",
        "| a < b | 4.00 / 2.50 | 2.00x / 3.20x | 0.75x / 1.20x | 0.75x / 1.20x | 1.60x | 18 and 5 | 1e-07 |",
    ]


def test_the_chart_shows_a_loss_to_the_left_of_level_and_a_win_to_the_right():
    drawing = ElementTree.fromstring(chart.draw(two_peers_on_two_threads(None)))
    level, loss, win = (drawing.find(f"*[@class='{kind}']") for kind in ["level", "loss", "win later"])
    assert float(loss.get("x")) + float(loss.get("width")) == pytest.approx(float(level.get("x1")))
    assert win.get("x") == level.get("x1")
    assert {"a < b", "0.75 / 1.20"} <= {element.text for element in drawing}


def test_a_missing_peer_is_a_stated_skip(tmp_path, monkeypatch):
    (tmp_path / "absent.py").write_text("import no_such_library")
    (tmp_path / "unbuilt.py").write_text("NAME = 'Unbuilt'\ndef version(): raise OSError('no file')")
    (tmp_path / "whole.py").write_text("NAME = 'Whole'\ndef version(): return '1.0'")
    monkeypatch.setattr(peers, "__path__", [str(tmp_path)])
    present, lines = peers.survey.__wrapped__()
    assert [peer.NAME for peer in present] == ["Whole"]
    assert lines == [
        "skipped the peer absent: ModuleNotFoundError: No module named 'no_such_library'",
        "skipped the peer unbuilt: OSError: no file",
        "Whole 1.0",
    ]


def test_a_table_with_no_peer_still_shows_our_cost(capsys):
    table = Table("times", 1, ["Plait"])
    table.add("a", [1.5], [ONES], 1e-4)
    table.summarize()
    assert table.agreed
    assert "1.500" in capsys.readouterr().out
