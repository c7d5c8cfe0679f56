import subprocess
import sys

import numpy as np
import pytest

LAWN = """network lawn {}
variable rain { type discrete [2] {no, yes}; }
variable grass { type discrete [3] {dry, damp, >=wet}; }
probability (rain) { table 0.8, 0.2; }
probability (grass | rain) { (no) 0.7, 0.3, 0; (yes) 0.1, 0.3, 0.6; }
"""


@pytest.fixture
def lawn(plait):
    (plait.folder / "lawn.bif").write_text(LAWN)
    return "lawn.bif"


def lattice(plait, side):
    pairs = [
        (i, i + step)
        for i in range(side * side)
        for step in (1, side)
        if (i % side if step == 1 else i // side) < side - 1
    ]
    (plait.folder / "lattice.txt").write_text(
        f"{side * side} {len(pairs)}\n" + "".join(f"2 {a} {b}\n" for a, b in pairs)
    )
    return "lattice.txt"


def test_each_task_in_json_and_in_the_uai_format(plait, lawn):
    def written(*args):
        answer = plait.json("infer", lawn, *args, "-o", "out")
        kind, *numbers = (plait.folder / "out").read_text().split()
        return answer, kind, np.array(numbers, float)

    answer, kind, numbers = written("--observe", "grass=damp", "--query", "rain")
    assert (answer["status"], answer["variables"], answer["states"], kind) == (
        "exact",
        ["rain"],
        [["no", "yes"]],
        "MAR",
    )
    np.testing.assert_allclose(answer["marginals"], [[0.8, 0.2]])
    np.testing.assert_allclose(numbers, [2, 2, 0.8, 0.2, 3, 0, 1, 0])

    answer, kind, numbers = written("--task", "map", "--observe", "grass=>=wet", "--method", "bp")
    assert (answer["status"], answer["assignment"], kind, list(numbers)) == (
        "converged",
        [1, 2],
        "MAP",
        [2, 1, 2],
    )
    assert 10 ** answer["log10_score"] == pytest.approx(0.12)

    (plait.folder / "evidence").write_text("1 1 0")
    answer, kind, numbers = written("--task", "pr", "--evidence", "evidence")
    assert (kind, list(numbers)) == ("PR", [answer["log10_z"]])
    assert 10 ** answer["log10_z"] == pytest.approx(0.58)


def test_text_says_whether_the_answer_is_exact(plait, lawn):
    lines = plait("infer", lawn).stdout.splitlines()
    assert lines[0].startswith("exact")
    assert lines[1].split() == ["rain", "no:", "0.800000", "yes:", "0.200000"]
    done = plait("infer", lattice(plait, 40), "--query", "0")
    assert "the answer is approximate" in done.stdout
    assert "belief propagation approximates" in done.stderr


def test_no_trustworthy_answer_exits_3(plait, lawn):
    done = plait("infer", lawn, "--observe", "rain=no", "--observe", "grass=2", "-o", "out", status=3)
    assert done.stdout.startswith("contradiction")
    assert not (plait.folder / "out").exists()
    assert plait("infer", lattice(plait, 4), "--method", "bp", "--max-iter", "2", status=3).stdout.startswith(
        "max_iter after 2"
    )


def test_no_trustworthy_answer_replaces_no_file(plait):
    arguments = ["infer", lattice(plait, 4), "--method", "bp", "-o", "out"]
    plait(*arguments, "--max-iter", 2, status=3)
    unfinished = (plait.folder / "out").read_text()
    plait(*arguments, "--iterations", 5)
    finished = (plait.folder / "out").read_text()
    assert "out is left as it was" in plait(*arguments, "--max-iter", 2, status=3).stderr
    assert (plait.folder / "out").read_text() == finished != unfinished


def test_compare(plait):
    rows = [
        line.split()
        for line in plait(
            "infer", lattice(plait, 4), "--compare", "--device", "reference"
        ).stdout.splitlines()
    ]
    assert rows[1:3] == [
        ["reference", "cpu", "brute", "force"],
        ["status", "converged", "converged", "exact"],
    ]
    assert rows[4] == ["0", "(0.693768,", "0.306232)", "(0.693768,", "0.306232)", "(0.690438,", "0.309562)"]
    assert "brute force is left out" in plait("infer", lattice(plait, 10), "--compare").stderr


def test_inspect_bench_and_profile(plait):
    model = lattice(plait, 16)
    answer = plait.json("inspect", model, "--plan")
    assert (answer["variable_count"], answer["factor_count"], answer["exact"]["width"]) == (256, 480, 16)
    assert "contract" in answer["plan"]
    assert plait.json("bench", model)["iterations"] == 50
    assert "send odds" in plait("infer", model, "--iterations", "3", "--profile").stdout


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--observe", "rain"], "VAR=STATE"),
        (["--observe", "rain=snow"], "its states are no, yes"),
        (["--query", "wind"], "the variables are rain, grass"),
        (["--damping", "1"], "less than 1"),
        (["--method", "brute", "--profile"], "no profile"),
        (["--method", "exact", "--max-memory", "1"], "exact inference needs"),
    ],
)
def test_bad_usage(plait, lawn, args, message):
    assert message in plait.refusal("infer", lawn, *args)


def test_shared_cases(plait, shared):
    subprocess.run([sys.executable, shared / "check_cases.py", plait.path, shared / "cases/bp"], check=True)
