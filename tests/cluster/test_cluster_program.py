"""`plait solve` and `plait infer` under mpirun."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from bp_models import flat, grid_pairs
from sparse_samples import lattice, rigid_body_modes, vectors

import plait

BANNER = "%%MatrixMarket matrix coordinate real"


def poisson(job, side):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = sp.csr_array(sp.kronsum(line, line))
    scipy.io.mmwrite(job.folder / "a.mtx", matrix, symmetry="symmetric")
    return matrix


def write_grid(job, side):
    """Of variables with two and three states."""
    rng = np.random.default_rng(0)
    states, pairs = rng.integers(2, 4, side**2), rng.permutation(side**2)[grid_pairs(side)]
    tables = [rng.uniform(0.5, 2, states[a] * states[b]) for a, b in pairs]
    words = ["MARKOV", side**2, *states, len(pairs), *(word for pair in pairs for word in (2, *pair))]
    words += [word for table in tables for word in (len(table), *table)]
    (job.folder / "g.uai").write_text(" ".join(map(str, words)))
    return plait.bp.read(job.folder / "g.uai")


@pytest.mark.parametrize("ranks", [0, 5])
def test_a_floating_solid(job, ranks):
    matrix, points = lattice(12, 4, 4)
    b = vectors(matrix.shape[0])
    scipy.io.mmwrite(job.folder / "a.mtx", matrix)
    for name, array in {"b": b, "xyz": points, "modes": rigid_body_modes(points)}.items():
        np.save(job.folder / f"{name}.npy", array)
    files = ["--rhs", "b.npy", "--coordinates", "xyz.npy", "--null-space", "modes.npy", "-o", "x.npy"]
    assert job.json(ranks, "solve", "a.mtx", "--precond", "amg", *files)["iterations"] <= 22
    np.testing.assert_allclose(
        np.load(job.folder / "x.npy"), np.linalg.pinv(matrix.toarray(), 1e-12) @ b, atol=1e-5
    )


@pytest.mark.parametrize(("ranks", "partition"), [(1, "auto"), (2, "blocks"), (3, "metis"), (5, "blocks")])
def test_solve(job, ranks, partition):
    matrix, b = poisson(job, 20), np.random.default_rng(0).standard_normal(400)
    np.save(job.folder / "b.npy", b)
    arguments = ["solve", "a.mtx", "--rhs", "b.npy", "--method", "cg", "--precond", "jacobi"]
    alone = job.json(0, *arguments)
    answer = job.json(ranks, *arguments, "--partition", partition, "-o", "x.npy")
    assert "ranks" not in alone
    assert (answer["ranks"], answer["status"]) == (ranks, "converged")
    assert abs(answer["iterations"] - alone["iterations"]) <= 2
    residual = np.linalg.norm(b - matrix @ np.load(job.folder / "x.npy")) / np.linalg.norm(b)
    assert residual == pytest.approx(answer["residual"], rel=1e-4)
    assert residual <= 1e-8
    if ranks > 1:
        assert answer["partition"] == partition
    if partition == "blocks":
        traffic = answer["traffic"]
        assert (
            traffic["bytes"]
            == 8 * 20 * traffic["messages"]
            >= 8 * 20 * 2 * (ranks - 1) * answer["iterations"]
        )


def test_more_ranks_than_rows(job):
    (job.folder / "a.mtx").write_text(f"{BANNER} general\n2 2 3\n1 1 2\n1 2 1\n2 2 4\n")
    out, err = job.run(5, job.plait, "solve", "a.mtx")
    assert out.startswith("2 x 2, 3 entries, on 5 ranks in blocks; b is A times all ones\n")
    assert (out.count("x = [1, 1]"), err) == (1, "")


def test_no_trustworthy_answer_is_printed_once(job):
    poisson(job, 20)
    (job.folder / "x.mtx").write_text("an earlier answer")
    arguments = ["solve", "a.mtx", "--method", "cg", "--precond", "none", "--max-iter", "1", "-o", "x.mtx"]
    out, err = job.run(3, job.plait, *arguments, status=3)
    assert (job.folder / "x.mtx").read_text() == "an earlier answer"
    assert (out.count("max_iter: residual"), err.count("the iterations ran out")) == (1, 1)


@pytest.mark.parametrize(("ranks", "task"), [(1, "mar"), (2, "mar"), (3, "map"), (3, "pr"), (5, "mar")])
def test_infer(job, ranks, task):
    graph = write_grid(job, 12)
    alone = plait.bp.Solver(graph, task=task, method="bp", schedule="parallel", damping=0.5, threads=1).run(
        {7: 1}
    )
    answer = job.json(
        ranks,
        "infer",
        "g.uai",
        "--method",
        "bp",
        "--task",
        task,
        "--damping",
        "0.5",
        "--observe",
        "7=1",
        "-o",
        "out",
    )
    assert (answer["ranks"], answer["status"], answer["iterations"]) == (ranks, "converged", alone.iterations)
    assert (job.folder / "out").read_text().startswith(task.upper())
    if task == "mar":
        assert abs(flat(answer["marginals"]) - flat(alone.marginals)).max() < 1e-9
    elif task == "pr":
        assert answer["log10_z"] == pytest.approx(alone.log10_z, abs=1e-9)
    else:
        assert answer["assignment"] == list(alone.assignment)
        assert answer["log10_score"] == pytest.approx(alone.log10_score, abs=1e-9)


DIAGONAL = "".join(f"{i} {i} 1\n" for i in range(1, 30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"general\n30 30 30\n{DIAGONAL}30 30 one\n", "rank 2: a.mtx: line 32: "),
        (f"general\n30 30 30\n{DIAGONAL}", "a.mtx: the file has 29 entries, but its size line declares 30"),
        (f"symmetric\n30 30 31\n1 30 1\n{DIAGONAL}30 1 1\n", "both (30, 1) and (1, 30) are listed"),
    ],
    ids=["word", "count", "triangles"],
)
def test_a_bad_file_ends_all_ranks_with_one_message(job, text, message):
    (job.folder / "a.mtx").write_text(f"{BANNER} {text}")
    assert message in job.refusal(3, "solve", "a.mtx", "-o", "x.mtx")
    assert [file.name for file in job.folder.iterdir()] == ["a.mtx"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve a.mtx --colour", "--colour"),
        ("solve a.mtx -o nowhere/x.mtx", "nowhere/x.mtx: cannot write"),
        ("infer missing.uai", "missing.uai: cannot read"),
        ("infer g.uai --method exact", "--method exact does not work across ranks"),
    ],
)
def test_bad_usage_gets_one_message(job, arguments, message):
    poisson(job, 4)
    write_grid(job, 2)
    assert message in job.refusal(2, *arguments.split())


@pytest.fixture
def twins(job):
    """Pairs of files of one size, which differ in a number that rank 1 would not use."""
    for name, number in {"a": 1, "b": 2, "copy": 1}.items():
        (job.folder / f"{name}.mtx").write_text(f"{BANNER} general\n30 30 30\n30 30 {number}\n{DIAGONAL}")
        np.save(job.folder / f"{name}.npy", [float(number), *[1] * 29])
        (job.folder / f"{name}.uai").write_text(f"MARKOV 1 3 1 1 0 3 1 1 {number}")
        (job.folder / f"{name}.evid").write_text(f"1 0 {number}")
    return job


@pytest.mark.parametrize(
    ("common", "first", "second", "message"),
    [
        ("solve", "a.mtx", "b.mtx", "the same contents of b.mtx"),
        ("solve a.mtx --rhs", "a.npy", "b.npy", "the same contents of b.npy"),
        ("solve a.mtx --x0", "a.npy", "b.npy", "the same contents of b.npy"),
        ("solve a.mtx --rhs", "/dev/stdin", "/dev/stdin", "a pipe or standard input will not do"),
        ("solve a.mtx", "--rhs a.npy", "", "has `solve MATRIX` and rank 0 has `solve MATRIX --rhs`"),
        ("solve a.mtx", "-o x.npy", "", "the same options"),
        ("infer", "a.uai", "b.uai", "the same contents of b.uai"),
        ("infer a.uai --evidence", "a.evid", "b.evid", "the same contents of b.evid"),
        ("infer a.uai --observe", "0=0", "0=1", "--observe=0=1"),
        ("", "solve a.mtx", "infer a.uai", "the same options"),
    ],
)
def test_ranks_with_different_inputs_are_refused(twins, common, first, second, message):
    out, err = twins.unlike(f"{common} {first}", f"{common} {second}", status=2)
    assert (out, err.count(message)) == ("", 1)


def test_ranks_may_differ_in_their_machines_and_paths(twins):
    first, second = "a.mtx --rhs a.npy --rtol 1e-6", "--rtol=1e-6 --threads 1 --rhs copy.npy copy.mtx"
    assert "converged" in twins.unlike(f"solve {first}", f"solve {second}")[0]


def test_a_rank_that_dies_ends_the_job(job):
    poisson(job, 300)
    endless = [
        "--method",
        "gmres",
        "--precond",
        "none",
        "--restart",
        "1",
        "--rtol",
        "0",
        "--max-iter",
        "1000000000",
    ]
    launcher = job.start(3, job.plait, "solve", "a.mtx", *endless, "-o", "x.npy")
    try:
        ranks = []
        while len(ranks) < 3 or cpu_seconds(ranks[-1]) < 0.3:
            assert launcher.poll() is None
            time.sleep(0.05)
            ranks = children(launcher.pid)
        os.kill(ranks[-1], signal.SIGKILL)
        out, err = launcher.communicate(timeout=30)
    finally:
        launcher.terminate()
    assert (launcher.returncode, out) == (128 + signal.SIGKILL, "")
    assert err.count("exited on signal 9") == 1
    assert [file.name for file in job.folder.iterdir()] == ["a.mtx"]


def status_of(process):
    """The fields after its name, if it is still there."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def children(parent):
    processes = [int(folder.name) for folder in Path("/proc").glob("[0-9]*")]
    return [process for process in processes if status_of(process)[1:2] == [str(parent)]]


def cpu_seconds(process):
    return sum(map(int, status_of(process)[11:13])) / os.sysconf("SC_CLK_TCK")


def test_nothing_but_the_module_needs_mpi(job):
    for file in (job.plait, job.plait.parents[1] / "lib/libplait.so", plait._core.__file__):
        needed = subprocess.check_output(["ldd", file], text=True)
        assert "libmpi" not in needed
        assert "libmetis" not in needed
    poisson(job, 4)
    absent = {"PLAIT_MPI_MODULE": str(job.folder / "absent.so")}
    assert job.json(0, "solve", "a.mtx", **absent)["status"] == "converged"
    assert "MPI module cannot be loaded" in job.run(2, job.plait, "solve", "a.mtx", status=1, **absent)[1]
    out, _ = job.run(2, job.plait, "solve", "a.mtx", PLAIT_MPI="0", **absent)
    assert out.count("converged: residual") == 2
