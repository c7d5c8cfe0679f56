import csv
import io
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
    assert answer["log10_bound"] > answer["log10_score"]
    answer = written("--task", "map", "--observe", "grass=>=wet", "--method", "trws")[0]
    assert (answer["method"], answer["assignment"]) == ("trws", [1, 2])
    assert 10 ** answer["log10_bound"] == pytest.approx(0.12)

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


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_a_joint_table_has_the_axes_in_the_order_asked(plait, lawn):
    heading, *rows = rows_of(plait("infer", lawn, "--query", "grass", "--query", "rain", "--joint").stdout)
    assert heading == ["grass", "rain", "probability"]
    assert rows[1][:2] == ["dry", "yes"]
    np.testing.assert_allclose([float(row[2]) for row in rows], [0.56, 0.02, 0.24, 0.06, 0, 0.12])


def test_a_file_of_cases(plait, lawn):
    (plait.folder / "cases.csv").write_text("grass,rain\ndry,\n,\n>=wet,no\n")
    done = plait("infer", lawn, "--cases", "cases.csv", "--query", "rain", status=3)
    heading, *rows = rows_of(done.stdout)
    assert heading == ["status", "rain=no", "rain=yes"]
    assert [row[0] for row in rows] == ["exact", "exact", "contradiction"]
    np.testing.assert_allclose([float(row[2]) for row in rows[:2]], [2 / 58, 0.2])
    assert "1 of 3 cases failed; in case 2, no assignment is possible" in done.stderr
    best = rows_of(plait("infer", lawn, "--cases", "cases.csv", "--task", "map", status=3).stdout)
    assert [row[2:] for row in best[2:]] == [["no", "dry"], ["", ""]]
    (plait.folder / "cases.csv").write_text("grass\ndry\n\ndamp\n\n")
    rows = rows_of(plait("infer", lawn, "--cases", "cases.csv").stdout)[1:]
    np.testing.assert_allclose([float(row[2]) for row in rows], [2 / 58, 0.2, 0.2])


def test_empty_rows_at_the_end_of_a_spreadsheet_are_no_cases(plait, lawn):
    for text, chances in [
        ("grass;rain\r\ndry;\r\n;\r\n;\r\n", [2 / 58]),
        ("grass\train\ndry\t\n\t\n", [2 / 58]),
        ("grass,rain\ndry,\n,NA\n,\n", [2 / 58, 0.2]),
    ]:
        (plait.folder / "cases.csv").write_text(text, newline="")
        rows = rows_of(plait("infer", lawn, "--cases", "cases.csv", "--query", "rain").stdout)[1:]
        np.testing.assert_allclose([float(row[2]) for row in rows], chances)


def test_columns_that_differ_only_in_case_stay_apart(plait):
    variables = "".join(f"variable {name} {{ type discrete [2] {{ no, yes }}; }}\n" for name in ["ab", "Ab"])
    tables = "".join(f"probability ({name}) {{ table 0.5, 0.5; }}\n" for name in ["ab", "Ab"])
    (plait.folder / "m.bif").write_text(f"network n {{}}\n{variables}{tables}")
    (plait.folder / "cases.csv").write_text("Ab,ab\nyes,no\n")
    assert rows_of(plait("infer", "m.bif", "--cases", "cases.csv").stdout)[1][1:] == ["1", "0", "0", "1"]
    (plait.folder / "cases.csv").write_text("AB\nyes\n")
    assert 'no variable "AB"' in plait.refusal("infer", "m.bif", "--cases", "cases.csv")


def test_a_query_leaves_out_the_part_that_is_too_wide(plait):
    side = 40
    pairs = [(i, i + 1) for i in range(side * side - 1)] + [(i, i + side) for i in range(side * side - side)]
    scopes = "".join(f"2 {a} {b}\n" for a, b in pairs)
    (plait.folder / "grid.uai").write_text(
        f"MARKOV {side * side} {'2 ' * side * side} {len(pairs)}\n{scopes}" + "4 2 1 1 2\n" * len(pairs)
    )
    answer = plait.json("infer", "grid.uai", "--observe", "1=1", "--observe", f"{side}=1", "--query", "0")
    assert answer["status"] == "exact"
    np.testing.assert_allclose(answer["marginals"], [[0.2, 0.8]])
    (plait.folder / "cases.csv").write_text(f"1,{side}\n1,1\n")
    done = plait("infer", "grid.uai", "--cases", "cases.csv", "--query", "0")
    status, _, chance = rows_of(done.stdout)[1]
    assert (status, float(chance), done.stderr) == ("exact", pytest.approx(0.8), "")


def test_factor_marginals(plait, lawn):
    answer = plait.json("infer", lawn, "--factor-marginals")
    np.testing.assert_allclose(answer["factor_marginals"][1], [0.56, 0.24, 0, 0.02, 0.06, 0.12])
    assert "(rain, grass)" in plait("infer", lawn, "--factor-marginals").stdout


def test_samples_are_fitted_and_written(plait, lawn):
    plait("sample", lawn, "-n", 20_000, "--seed", 1, "-o", "data.csv")
    assert plait.json("fit", lawn, "data.csv", "-o", "new.bif")["status"] == "exact"
    np.testing.assert_allclose(plait.json("infer", "new.bif")["marginals"][1], [0.58, 0.3, 0.12], atol=0.015)
    assert (
        plait("sample", lawn, "-n", 2, "--observe", "grass=>=wet").stdout
        == "rain,grass\nyes,>=wet\nyes,>=wet\n"
    )

    (plait.folder / "gaps.csv").write_text("rain,grass\nno,\n,dry\nyes,damp\n")
    before = (plait.folder / "new.bif").read_text()
    assert "max_iter" in plait("fit", lawn, "gaps.csv", "-o", "new.bif", "--max-iter", 1, status=3).stdout
    assert (plait.folder / "new.bif").read_text() == before
    assert "data.csv" in plait.refusal("fit", lawn, "data.csv", "-o", "data.csv")
