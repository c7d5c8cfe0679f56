import json
import os
import pty
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

DENSE = np.array([[4.0, 1, 0], [1, 3, -1], [0, -1, 2]])
SINGULAR = {"zenios", "mbeacxc", "plsk1919", "karate", "gear", "fidapm05"}


@pytest.fixture
def save(plait):
    def save(matrix, name="a.mtx"):
        scipy.io.mmwrite(plait.folder / name, matrix)
        return name

    return save


def read(path):
    return sp.csr_array(scipy.io.mmread(path, spmatrix=False))


def test_b_is_a_times_ones_by_default(plait, save):
    text = plait("solve", save(sp.coo_array(DENSE))).stdout
    assert "x = [1, 1, 1]" in text
    assert "converged" in text


@pytest.mark.parametrize("output", ["x.npy", "x.mtx", "x.mtx.gz"])
@pytest.mark.parametrize("factor", [1, 1 + 2j])
@pytest.mark.parametrize("b", [np.array([1, 2, 3]), np.asfortranarray([[1, 2j], [3j, 4], [5, 6]])])
def test_real_and_complex_files(plait, save, b, factor, output):
    rhs = save(b.reshape(3, -1), "b.mtx") if "mtx" in output else plait.array(b, "b.npy")
    answer = plait.json("solve", save(factor * DENSE), "--rhs", rhs, "-o", output)
    x = np.load(plait.folder / output) if output == "x.npy" else read(plait.folder / output).toarray()
    assert answer["status"] == "converged"
    np.testing.assert_allclose(x.reshape(b.shape), np.linalg.solve(factor * DENSE, b))


def test_a_guess_a_history_and_a_profile(plait, save):
    args = ["solve", save(DENSE), "--method", "cg", "--precond", "none", "--history"]
    assert plait.json(*args, "--x0", plait.array(np.ones((1, 3))))["history"] == [0]
    answer = plait.json(*args, "--profile")
    assert (answer["iterations"], len(answer["history"])) == (3, 4)
    assert "sparse product" in json.dumps(answer)


def test_least_squares(plait, save):
    answer = plait.json(
        "solve", save(np.ones((2, 1))), "--rhs", plait.array([1.0, 3.0], "b.npy"), "-o", "x.npy"
    )
    assert answer["residual"] == pytest.approx(np.sqrt(2 / 10))
    assert answer["normal_residual"] < 1e-8
    assert np.load(plait.folder / "x.npy") == pytest.approx([2])


def test_no_answer_is_exit_3_with_every_attempt(plait, save):
    done = plait("solve", save(np.ones((2, 2))), "--rhs", plait.array([1.0, 2.0]), "--json", status=3)
    answer = json.loads(done.stdout)
    assert answer["status"] == "singular"
    assert [each["method"] for each in answer["attempts"]] == ["direct", "cg", "minres", "lsqr"]
    assert "singular" in done.stderr


def test_no_answer_replaces_no_file(plait, save):
    arguments = ["solve", save(DENSE), "--method", "cg", "--precond", "none", "--json", "-o"]
    unfinished = json.loads(plait(*arguments, "x.npy", "--max-iter", 1, status=3).stdout)
    assert not np.allclose(np.load(plait.folder / unfinished["file"]), 1)
    plait(*arguments, "x.npy")
    (plait.folder / "link.npy").symlink_to("x.npy")
    for name in ("x.npy", "link.npy"):
        done = plait(*arguments, name, "--max-iter", 1, status=3)
        assert f"{name} is left as it was" in done.stderr
        assert "file" not in json.loads(done.stdout)
        assert np.allclose(np.load(plait.folder / "x.npy"), 1)
    with (plait.folder / "log").open("w") as log:
        plait(*arguments, "/dev/stdout", "--max-iter", 1, status=3, stdout=log)
    assert (plait.folder / "log").read_text().startswith("%%MatrixMarket")


def test_progress_is_only_for_terminals(plait, save):
    size = 40_000
    name = save(sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(size, size)))
    args = ["solve", name, "--method", "cg", "--precond", "none", "--device", "reference", "--max-iter", 200]
    ours, theirs = pty.openpty()
    plait(*args, status=3, stderr=theirs)
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert b"iteration " in shown
    assert "iteration " not in plait(*args, status=3).stderr


def test_inspect_and_bench_tell_a_matrix_by_its_content(plait, save):
    (plait.folder / save(DENSE)).rename(plait.folder / "matrix")
    answer = plait.json("inspect", "matrix", "--plan")
    assert [answer[key] for key in ("rows", "cols", "nnz", "l1_norm", "linfty_norm")] == [3, 3, 9, 5, 5]
    assert answer["frobenius_norm"] == pytest.approx(np.sqrt(33))
    assert "sparse product" in answer["plan"]
    assert plait.json("bench", "matrix")["flops"] == pytest.approx(18)


def test_a_network_takes_matrix_market(plait, save):
    np.testing.assert_array_equal(plait.outputs(plait.identity([3, 3]), "-i", save(DENSE))[0], DENSE)


def test_refusals(plait, save):
    name = save(DENSE)
    assert "x.npy: the right-hand side has the shape [2]" in plait.refusal(
        "solve", name, "--rhs", plait.array([1, 2])
    )
    assert "would overwrite" in plait.refusal("solve", name, "-o", name)
    assert "cg, minres" in plait.refusal("solve", name, "--method", "sor")
    assert "rtol" in plait.refusal("solve", name, "--rtol", "-1")
    assert "only a network" in plait.refusal("inspect", name, "--shape", "3")


def test_published_matrices(plait, shared):
    files = [file for file in (shared / "data/matrices").iterdir() if "rhs" not in file.name]
    assert len(files) >= 20
    for file in files:
        matrix = read(file)
        b = matrix @ np.ones(matrix.shape[1])
        is_singular = file.name.split(".")[0].split("_")[0] in SINGULAR
        command = [plait.path, "solve", file, "-o", plait.folder / "x.npy", "--json"]
        done = subprocess.run(command, capture_output=True)
        answer = json.loads(done.stdout)
        true = np.linalg.norm(b - matrix @ np.load(plait.folder / "x.npy")) / np.linalg.norm(b)
        assert done.returncode == (0 if true <= 1e-8 else 3), file.name
        assert true <= 1e-8 or is_singular, file.name
        assert answer["residual"] == pytest.approx(true, abs=1e-13), file.name
        if is_singular:
            outside = np.random.default_rng(0).standard_normal(len(b))
            plait("solve", file, "--rhs", plait.array(outside), status=3)
