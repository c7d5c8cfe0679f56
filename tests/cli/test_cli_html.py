"""The pages of --html, read back as trees."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

HOSTILE = "<script>alert(1)</script><img/src=x>\"'&amp;"
TAGS = """html head meta style title body main h1 h2 p dl dt dd div table tr th td
figure figcaption svg path circle polyline text"""


class Page(HTMLParser):
    """Refuses what is not well formed, or could run or fetch anything."""

    def __init__(self, path):
        super().__init__()
        self.builder = TreeBuilder()
        self.feed(path.read_text(encoding="utf-8"))
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        for name, value in attributes:
            assert not re.match("on|src|href", name)
            assert name == "aria-label" or not re.search(r"url\(|nan|inf", value)
        self.builder.start(tag, dict(attributes))
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def texts(self, tag):
        return [element.text for element in self.root.iter(tag)]

    def facts(self):
        return dict(zip(self.texts("dt"), self.texts("dd"), strict=True))

    def rows(self):
        """Of the last table."""
        return [[cell.text for cell in row] for row in list(self.root.iter("table"))[-1].iter("tr")]

    def figure(self, caption):
        (found,) = (figure for figure in self.root.iter("figure") if caption in figure[0].text)
        return found


def boxes(figure, ink="blue"):
    """Left, top, right and bottom."""
    paths = "".join(path.get("d") for path in figure.iter("path") if path.get("class") == ink)
    return np.array(re.findall(r"M(\S+) (\S+?)H(\S+?)V(\S+?)H\S+?z", paths), float)


@pytest.fixture
def page(plait):
    def write(*args, **options):
        assert "the page is in page.html" in plait(*args, "--html", "page.html", **options).stdout
        return Page(plait.folder / "page.html")

    return write


def test_a_network_shows_fusion_time_and_memory(plait, page, digits):
    shown = page("inspect", digits / "digits.onnx", "--shape", "2x1x8x8")
    assert shown.facts()["output"] == "probabilities: float32 [2, 10]"
    before, after = ([text.text for text in shown.figure(when).iter("text")] for when in ("Before", "After"))
    assert before.count("conv") == after.count("conv") == 2
    assert len(after) < len(before)

    steps = plait.json("run", digits / "digits.onnx", "-i", digits / "seven.png", "--profile")["profile"]
    shown = page("inspect", digits / "digits.onnx")
    assert [row[1] for row in shown.rows()[1:]] == [step["kernel"] for step in steps]
    assert len(list(shown.figure("Roofline").iter("circle"))) == sum(step["flops"] > 0 for step in steps)


def test_a_fused_step_names_the_nodes_that_it_covers(plait, page):
    """A node with no name goes by its output's."""
    nodes = [
        ("Conv", ["x", "w"], "conv"),
        ("BatchNormalization", ["conv", "c", "c", "c", "c"], "norm"),
        ("Relu", ["norm"], "relu"),
        ("Tanh", ["relu"], "tanh"),
        ("Softmax", ["tanh"], "softmax"),
        ("Exp", ["softmax"], "exp"),
        ("Neg", ["exp"], "y"),
    ]
    weights = {"w": np.ones((8, 8, 1, 1), np.float32), "c": np.full(8, 2, np.float32)}
    model = plait.model(nodes, {"x": [1, 8, 4, 4]}, {"y": [1, 8, 4, 4]}, weights)
    layers = [row[2] for row in page("inspect", model).rows()[1:] if row[1] != "copy"]
    assert layers == ["conv + norm + relu + tanh", "softmax", "exp + y"]


def test_a_recognised_formula_names_its_nodes_and_not_its_operand(plait):
    nodes = [
        ("Softmax", ["x"], "before"),
        ("Mul", ["before", "before"], "square"),
        ("ReduceMean", ["square"], "mean"),
        ("Add", ["mean", "epsilon"], "sum"),
        ("Sqrt", ["sum"], "root"),
        ("Div", ["before", "root"], "y"),
    ]
    model = plait.model(nodes, {"x": [64]}, {"y": [64]}, {"epsilon": np.float32(1e-5)})
    steps = plait.json("bench", model, "--profile")["profile"]
    assert [step["label"] for step in steps] == ["before", "square + mean + sum + root + y"]


def test_bench_shows_its_profile(plait):
    model = plait.model([("MatMul", ["x", "x"], "y")], {"x": [4, 4]}, {"y": [4, 4]})
    steps = plait.json("bench", model, "--device", "reference", "--profile", "--html", "page.html")["profile"]
    assert [row[1] for row in Page(plait.folder / "page.html").rows()[1:]] == [
        step["kernel"] for step in steps
    ]


def test_the_arena_shows_memory_being_used_again(plait, page):
    nodes = [("MatMul", [source, "w"], result) for source, result in zip("xabc", "abcy", strict=True)]
    model = plait.model(nodes, {"x": [16, 16]}, {"y": [16, 16]}, {"w": np.ones((16, 16), np.float32)})
    a, b, c = boxes(page("inspect", model).figure("3 tensors, of 3.0 KiB in all, fit in 2.0 KiB"))
    assert a[1] == c[1] != b[1]
    assert a[0] < b[0] < a[2] <= c[0] < b[2] < c[2]


def test_names_stay_text(plait, page):
    model = plait.model([("Relu", [HOSTILE], "\x1b\u202e")], {HOSTILE: [2]}, {"\x1b\u202e": [2]})
    (plait.folder / model).rename(plait.folder / "<b>.onnx")
    shown = page("inspect", "<b>.onnx")
    assert shown.texts("h1") == ["<b>.onnx"]
    assert shown.texts("dd")[:2] == [f"{HOSTILE}: float32 [2]", r"\x1b\u202e: float32 [2]"]

    (plait.folder / "m.bif").write_bytes(
        b"network n {}\nvariable <i>\x7f { type discrete [2] { </td>, &lt }; }\n"
        b"probability ( <i>\x7f ) { table 0.25, 0.75; }\n"
    )
    assert page("infer", "m.bif").rows()[1:] == [[r"<i>\x7f", "</td>", "0.250000"], [None, "&lt", "0.750000"]]


def test_a_network_of_several_plans_gets_a_page_that_says_so(plait, page):
    model = plait.model([("Unique", ["x"], "y")], {"x": [4]}, {"y": [None]})
    assert "several plans" in page("inspect", model).texts("p")[0]


def test_an_input_that_decides_a_shape_is_built_in(plait, page):
    nodes = [("Reshape", ["x", "s"], "r"), ("Neg", ["r"], "y")]
    model = plait.model(nodes, {"x": [6], "s": [2]}, {"y": [None, None]}, dtype="int64")
    shown = page("inspect", model, "-i", f"s={plait.array([2, 3])}")
    assert "2\u00d73" in [text.text for text in shown.figure("After").iter("text")]


def test_the_model_device_adds_the_tiles(page, digits):
    assert "Tile balance" in page("inspect", digits / "digits.onnx", "--device", "model").texts("h2")


@pytest.mark.parametrize(("shape", "side"), [((20, 31), 1), ((1000, 700), 4)])
def test_the_pattern_is_the_matrixs(plait, page, shape, side):
    matrix = sp.random_array(shape, density=0.1 / side**2, rng=0)
    scipy.io.mmwrite(plait.folder / "a.mtx", matrix)
    shown = page("inspect", "a.mtx")
    assert shown.facts()["chosen format"] == plait.json("inspect", "a.mtx")["format"]
    cell = 512 // (max(shape) // side)
    drawn = {
        (top, column)
        for left, top, right, _ in (boxes(shown.figure("Pattern")) / cell).astype(int).tolist()
        for column in range(left, right)
    }
    assert drawn == set(zip((matrix.row // side).tolist(), (matrix.col // side).tolist(), strict=True))


@pytest.mark.parametrize("size", ["0 0 0", "0 3 0", "3 3 0", "1 1 1\n1 1 nan"])
def test_degenerate_matrices_have_pages(plait, page, size):
    (plait.folder / "a.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{size}\n")
    assert page("inspect", "a.mtx").facts()["size"].startswith(" x ".join(size.split()[:2]))


def test_the_curve_of_a_solve_is_its_history(plait, page):
    scipy.io.mmwrite(
        plait.folder / "a.mtx", sp.diags_array([-1, 2.5, -1], offsets=[-1, 0, 1], shape=(90, 90))
    )
    arguments = ("solve", "a.mtx", "--method", "cg", "--precond", "none")
    answer = plait.json(*arguments, "--history", "--html", "page.html")
    assert answer["html"] == "page.html"
    dots = Page(plait.folder / "page.html").figure("Convergence").iter("circle")
    heights = [-float(dot.get("cy")) for dot in dots]
    assert np.corrcoef(heights, np.log(answer["history"]))[0, 1] > 0.99999
    assert page(*arguments, "--max-iter", 2, status=3).facts()["status"].startswith("max_iter")


def test_a_factor_graph_shows_its_structure_cost_and_convergence(plait, page):
    (plait.folder / "ring.uai").write_text("MARKOV 3 2 2 2 3 2 0 1 2 1 2 2 0 2" + " 4 3 1 1 2" * 3)
    shown = page("inspect", "ring.uai")
    assert shown.facts()["exact marginals"].startswith("width 2")
    drawing = shown.figure("Variables (dots)")
    assert [len(list(drawing.iter(tag))) for tag in ("circle", "path", "polyline")] == [3, 3, 6]

    answer = plait.json("infer", "ring.uai", "--method", "bp")
    shown = page("infer", "ring.uai", "--method", "bp")
    assert len(list(shown.figure("Convergence").iter("circle"))) == answer["iterations"]
    np.testing.assert_allclose(
        [float(row[2]) for row in shown.rows()[1:]], np.ravel(answer["marginals"]), 1e-5
    )
    assert "no curve" in page("infer", "ring.uai", "--iterations", 3).texts("p")[0]
    assert page("infer", "ring.uai", "--task", "map").rows()[1:] == [["0", "0"], ["1", "0"], ["2", "0"]]
    shown = page("infer", "ring.uai", "--observe", "0=0", "--observe", "0=1", status=3)
    assert shown.facts()["status"].startswith("contradiction")


def test_a_large_factor_graph_is_drawn_as_a_matrix(plait, page):
    clauses = "".join(f"{i} -{i + 1} 0\n" for i in range(1, 200))
    (plait.folder / "chain.cnf").write_text(f"p cnf 200 199\n{clauses}")
    left, top, right, _ = boxes(page("inspect", "chain.cnf").figure("Factors (down)")).T / 2
    np.testing.assert_array_equal([left, top, right], [range(199), range(199), range(2, 201)])


def test_a_page_needs_a_folder(plait):
    model = plait.identity([2])
    assert "missing/page.html" in plait.refusal("inspect", model, "--html", "missing/page.html")
