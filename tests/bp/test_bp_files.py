import gzip

import numpy as np
import pytest
from bp_models import flat

import plait

UAI = "MARKOV\n2\n2 3\n1\n2 0 1\n\n6\n1 2 3\n4 5 0\n"
FG = "# labels have gaps\n1\n\n2\n3 7\n2 3\n5\n0 1\n1 4\n2 2\n3 5\n4 3\n"
BIF = """// a comment
network "two nodes" { property note = "a; b"; }
variable a { type discrete [ 2 ] { <5, >=5 }; }
variable b { /* three */ type discrete[3] { x/y, "z z", w }; property position = (1, 2); }
probability ( a ) { table 0.4, 0.6; }
probability ( b | a ) {
  (>=5) 0.4444444444444444, 0.5555555555555556, 0;
  default 0.16666666666666666 0.3333333333333333 0.5;
}
"""
BIF_TABLE = (
    BIF[: BIF.index("probability ( b")] + f"probability(b a){{table {1 / 6} {4 / 9} {2 / 6} {5 / 9} 0.5 0;}}"
)
MARGINALS = np.array([6, 9, 5, 7, 3]) / 15

CNF = "c three variables\np cnf 3 3\n1 -2\n 0 2 3 3 0\n1 -1 0\n%\n0\n"
ALIST = "4 2\n2 3\n1 2 1 1\n2 3\n1 0\n1 2\n2 0\n2 0\n1 2 0\n2 3 4\n"
NANDS = "4 2\n2 0 1\n3 1 2 3\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="model"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return plait.bp.read(tmp_path / name)

    return read


SAVERS = [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), lambda text: gzip.compress(text.encode())]


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize(("text", "names"), [(UAI, "01"), (FG, "37"), (BIF, "ab"), (BIF_TABLE, "ab")])
def test_tables_in_each_format_are_told_by_content(read, text, names, save):
    graph = read(save(text))
    assert graph.variables == list(names)
    solver = plait.bp.Solver(graph)
    np.testing.assert_allclose(flat(solver.run().marginals), MARGINALS)
    np.testing.assert_allclose(solver.run(evidence={names[0]: 1}).marginals[1], [4 / 9, 5 / 9, 0])


@pytest.mark.parametrize("save", SAVERS)
@pytest.mark.parametrize(
    ("text", "first", "count", "ones"),
    [(CNF, "1", 4, [3, 2, 3]), (ALIST, "1", 4, [2, 2, 2, 2]), (NANDS, "0", 11, [4, 3, 5, 5])],
)
def test_constraints_in_each_format(read, text, first, count, ones, save):
    graph = read(save(text))
    assert graph.variables[0] == first
    assert 10 ** plait.bp.Solver(graph, task="pr").run().log10_z == pytest.approx(count)
    np.testing.assert_allclose(plait.bp.Solver(graph).run().marginals[:, 1] * count, ones)


def two_nodes(states, names, rows=("0.9, 0.1", "0.4, 0.6")):
    """Both parents of `c` have these states, and `c` hears only from the second."""
    parents = "".join(
        f"variable {v} {{ type discrete [2] {{ {states} }}; }}\nprobability ({v}) {{ table 0.3, 0.7; }}\n"
        for v in "ab"
    )
    table = "".join(f"({a}, {b}) {row};\n" for a in names for b, row in zip(names, rows, strict=True))
    return f"{parents}variable c {{ type discrete [2] {{ no, yes }}; }}\nprobability (c | a, b) {{\n{table}}}"


@pytest.mark.parametrize(
    ("states", "names"),
    [
        ("very low, very high", ["very low", "very high"]),
        ("low, low or high", ["low", "low or high"]),
        ("[18,40], (40,90]", ["[18,40]", "(40,90]"]),
        ("(-Inf, 40],(40, Inf)", ["(-Inf, 40]", "(40, Inf)"]),
        ("[18,40) [40,90)", ["[18,40)", "[40,90)"]),
        ("]18,40], ]40,90]", ["]18,40]", "]40,90]"]),
        ("up to 1,000, more", ["up to 1,000", "more"]),
        ("a) yes (often),b) no", ["a) yes (often)", "b) no"]),
        ("#1, #2", ["#1", "#2"]),
        ("\n#1, # the first\n#2\n", ["#1", "#2"]),
        ("# of kids, item #b", ["# of kids", "item #b"]),
        ("{a}, {a, b}", ["{a}", "{a, b}"]),
        ('"Married, spouse absent", Single', ['"Married, spouse absent"', "Single"]),
        ('"x, (y", très chaud', ['"x, (y"', "très chaud"]),
    ],
)
def test_bif_states_may_hold_spaces_commas_and_brackets(read, states, names):
    graph = read(two_nodes(states, names))
    assert graph.states[0] == [name.strip('"') for name in names]
    np.testing.assert_allclose(plait.bp.Solver(graph).run().marginals[2], [0.55, 0.45])


def test_a_rounded_bif_row_is_no_evidence_about_the_parents(read):
    graph = read(two_nodes("x, y", "xy", ["0.66, 0.33", "0.5, 0.5"]))
    np.testing.assert_allclose(plait.bp.Solver(graph).run().marginals[1:], [[0.3, 0.7], [0.55, 0.45]])


def test_a_bayes_row_may_sum_to_less_than_one(read):
    graph = read("BAYES 2 2 2 2 1 0 2 0 1 2 0.3 0.7 4 0.9 0 0.4 0")
    assert 10 ** plait.bp.Solver(graph, task="pr").run().log10_z == pytest.approx(0.55)


def test_only_names_need_be_utf8(read):
    assert read(("// par Zoé\n" + BIF).encode("cp1252")).variables == ["a", "b"]


@pytest.mark.parametrize(
    ("lines", "weights"),
    [
        ("c p weight 1 0.3 0\nc p weight -1 2 0\nc p weight -2 1/4 0", [2, 0.3, 0.25, 0.75, 1, 1]),
        ("w 1 0.3 0\nw -1 0.6 0", [0.6, 0.3, 1, 1, 1, 1]),
        ("w\t1\t0.3\nw\t2\t-1", [0.7, 0.3, 1, 1, 0.5, 0.5]),
        ("c weights 1 2 3 4 5 0", [2, 1, 4, 3, 0, 5]),
        ("c weights are none\nc ind is all\nc p show 1 2 0\nc ind 3 0", [1] * 6),
    ],
)
@pytest.mark.parametrize("layout", ["p cnf 3 1\n{}\n1 2 0\n", "c t wmc\np cnf 3 1\n1 2 0\n{}"])
def test_cnf_weights(read, layout, lines, weights):
    joint = np.einsum("i,j,k", *np.reshape(weights, (3, 2)))
    joint[0, 0] = 0
    assert 10 ** plait.bp.Solver(read(layout.format(lines)), task="pr").run().log10_z == pytest.approx(
        joint.sum()
    )


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("p wcnf 2 1\nw 1 0.3 0\nw -1 0.6 0\nw -2 4 0\n1 2 0\n", 0.3 * 4 + 0.3 + 0.6),
        ("p pcnf 2 1 2\nvp 1 2 0\n1 2 0\n", 3),
    ],
)
def test_the_headers_of_the_competition_of_2020(read, text, count):
    assert 10 ** plait.bp.Solver(read(text), task="pr").run().log10_z == pytest.approx(count)


def test_evidence_from_a_file_suits_a_graph_whose_names_are_numbers(read, tmp_path):
    (tmp_path / "e").write_text("1 1 1")
    for text, evidence in [(CNF, {1: 1}), (two_nodes("1, 2", "12"), {1: "2"})]:
        graph = read(text)
        assert graph.read_evidence(tmp_path / "e") == evidence
        np.testing.assert_array_equal(plait.bp.Solver(graph).run(evidence).marginals[1], [0, 1])
    with pytest.raises(plait.InputError, match='the integer 1 is ambiguous: that position is named "2"'):
        graph.observe({1: 1})


def test_a_number_never_stands_for_what_goes_by_another(read):
    assert read(BIF).states == [["<5", ">=5"], ["x/y", "z z", "w"]]
    read(BIF).observe({"1": "2"})
    for text, name in [(FG, "1"), (CNF, "0")]:
        with pytest.raises(plait.InputError, match=f'no variable "{name}"'):
            read(text).observe({name: 0})


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("", {}),
        ("0", {}),
        ("1\n0", {}),
        ("1 1 2", {1: 2}),
        ("1\n1 1 2", {1: 2}),
        ("2 1 0\n0 1", {1: 0, 0: 1}),
    ],
)
def test_evidence_layouts(read, tmp_path, text, evidence):
    (tmp_path / "e").write_text(text)
    assert read(UAI).read_evidence(tmp_path / "e") == evidence


@pytest.mark.parametrize(
    ("text", "message"),
    [("1 1 3", "3 is out of range for a state of variable 1"), ("2\n1 0 1\n2 0 0 1 1", "one case")],
)
def test_bad_evidence(read, tmp_path, text, message):
    (tmp_path / "e").write_text(text)
    with pytest.raises(plait.InputError, match=message):
        read(UAI).read_evidence(tmp_path / "e")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "not a factor graph"),
        (UAI[:-4], "line 7: .* ends too soon"),
        (UAI + "7", 'line 10: unexpected "7" after the last table'),
        (UAI.replace("2 0 1", "2 0 0"), "line 5: variable 0 is in one factor's scope twice"),
        (
            UAI.replace("\n6", "\n5"),
            r"line 7: table 0 is declared with 5 entries, but its scope \[0, 1\] has 6",
        ),
        (UAI.replace("4 5", "-4 5"), "line 9: .* zero or more, not -4"),
        (UAI.replace("4 5", "nan 5"), "line 9: .* not nan"),
        ("MARKOV 99999999999", "ends too soon"),
        (FG.replace("4 3\n", "3 3\n"), "lists entry 3 twice"),
        (FG.replace("4 3\n", "6 3\n"), "line 12: 6 is out of range"),
        ("1\n2\n0 1\n1000000 1000000\n0\n", "line 4: .* past the limit"),
        ("1\n2\n0 1\n30000 30000\n0\n", "line 5: the graph has 900000000 entries .* past the limit"),
        ("9\n" + "".join(f"1 {i} 1000000 0\n".replace(" ", "\n") for i in range(9)), "9000000 states"),
        ("MARKOV 500 " + "1000000 " * 500 + "0", "line 1: the graph has 9000000 states .* past the limit"),
        (
            "".join(f"variable v{i} {{ type discrete[2] {{a, b}}; }}" for i in range(28))
            + f"probability({' '.join(f'v{i}' for i in range(28))}) {{ default 0.5 0.5; }}",
            "268435456 entries .* past the limit",
        ),
        (BIF.replace("( a ) { table", "( a | b ) { default"), "can have no cycle"),
        (BIF.replace("(>=5)", "(5)"), 'line 7: "a" has no state "5"'),
        (BIF.replace("default", "//"), r'line 9: the probability of "b" is missing the row \(<5\)'),
        (BIF.replace(", 0;", ";"), "line 7: expected 3 probabilities, but found 2"),
        (BIF.replace("b | a", "b | c"), 'line 6: the variable "c" has not been declared'),
        (BIF.replace("probability ( a )", "//"), 'no probability for "a"'),
        (BIF[:-3], "the file ends"),
        (
            BIF.replace("(1, 2)", '5"').replace("0.6;", '0.6; property b = 7";'),
            "line 4: a quote is not closed",
        ),
        (BIF.replace("0.4, 0.6", "0.4, 0.06"), 'line 5: the probabilities of "a" sum to 0.46, not 1'),
        (BIF.replace(", 0;", ", 0.1;"), r'line 7: the probabilities of "b" given \(>=5\) sum to 1.1'),
        (BIF.replace(" 0.5;", " 0.4;"), 'line 8: the probabilities of "b" sum to 0.9'),
        (BIF_TABLE.replace("0.5 0", "0 0.5"), r'line 6: the probabilities of "b" given \(<5\) sum to 0.5'),
        (BIF.replace("<5, ", "<5, 5, "), 'declared with "2" states, but 3 are named'),
        (
            BIF.replace('x/y, "z z", w', "Married, spouse present, Married, spouse absent, Single"),
            'line 4: "b" is declared with "3" states, but 5 are named; .* put quotes round',
        ),
        (BIF.replace("<5", "{5"), "line 3: this list of states is not closed .* put quotes round"),
        (BIF.replace("(>=5)", "(#5)"), 'line 7: "a" has no state "#5"'),
        (BIF.replace("x/y", "été").encode("cp1252"), "line 4: .* is not UTF-8"),
        (UAI.replace("MARKOV", "BAYES"), "line 9: row 0 of table 0 sums to 6"),
        ("p cnf 3 9\n1 0\n2 0\n", "declares 9 clauses, but the file has only 2"),
        ("c p show 1 2 0\n" + CNF, "line 1: .* a projection onto 2 of its 3 variables"),
        ("c ind 1 0\n" + CNF, "line 1: .* a projection onto 1 of"),
        ("p pcnf 3 1 2\nvp 1 2 0\n1 3 0\n", "line 2: .* a projection onto 2 of its 3 variables"),
        ("p wcnf 2 2\n2 1 0\n70 -1 2 0\n", "line 1: this is MaxSAT"),
        ("p wcnf 2 1 2\nw 1 0.5 0\n2 1 0\n", "line 1: this is MaxSAT"),
        ("p cnf 2 1\n1 2 0\nv 1 0\n", 'line 3: expected a clause or a weight, but found "v"'),
        ("c p weight 1 -0.5 0\n" + CNF, "line 1: a weight must be finite and zero or more"),
        ("c p weight 1 0,5 0\n" + CNF, "line 1: expected a weight"),
        ("c p weight 1 0.5 + 2i 0\n" + CNF, "line 1: .* must be real"),
        ("c p weight 1 3 0\n" + CNF, "line 1: .* the literal -1 needs one too"),
        ("c p weight 4 0.5 0\n" + CNF, "line 1: 4 is out of range"),
        ("c p weight 1 0.5 0\nc p weight 1 0.4 0\n" + CNF, "line 2: .* another weight already"),
        (CNF.replace("2 3 3", "2 4"), "line 4: 4 is out of range"),
        ("p cnf 99999999999 0", "out of range for the number of variables"),
        (ALIST.replace("2 3 4\n", "1 3 4\n"), "disagree about check 2"),
        (NANDS.replace("3 1 2 3", "2 1 2 3"), "line 3: the line goes on"),
    ],
)
def test_bad_files_are_refused_by_line(read, text, message):
    with pytest.raises(plait.InputError, match=f"model: .*{message}"):
        read(text)


def test_a_non_binary_alist_is_refused_as_such(read):
    with pytest.raises(plait.InputError, match=r"non-binary code, over GF\(16\)"):
        read(ALIST.replace("4 2", "4 2 16", 1), "code.alist")


def test_asia(shared):
    graph = plait.bp.read(shared / "data/graphs/bif/asia.bif")
    marginals = plait.bp.Solver(graph).run({"asia": "yes", "xray": "yes", "dysp": "yes"}).marginals
    assert marginals[graph.variables.index("lung"), 0] == pytest.approx(0.444271, abs=1e-6)


def test_published_networks_add_up_to_one(shared):
    names = ["alarm", "child", "hailfinder", "insurance", "link", "sachs", "survey"]
    for path in (shared / f"data/graphs/bif/{name}.bif" for name in names):
        assert plait.bp.Solver(plait.bp.read(path), task="pr", method="exact").run().log10_z == pytest.approx(
            0, abs=1e-5
        ), path


@pytest.mark.parametrize(
    "name", ["Segmentation_11", "Grids_12", "ObjectDetection_74", "Pedigree_11", "Promedus_24", "linkage_21"]
)
def test_uai_competition(shared, name):
    path = shared / f"data/graphs/uai2014/{name}.uai"
    graph = plait.bp.read(path)
    graph.observe(graph.read_evidence(f"{path}.evid"))
    rows = plait.bp.Solver(graph, method="exact").run().marginals
    listed = [len(rows), *(number for row in rows for number in (len(row), *row))]
    np.testing.assert_allclose(
        listed, np.array(path.with_suffix(".uai.MAR").read_text().split()[1:], float), atol=1e-6
    )
    log10_z = float(path.with_suffix(".uai.PR").read_text().split()[1])
    assert plait.bp.Solver(graph, task="pr", method="exact").run().log10_z == pytest.approx(log10_z, rel=1e-5)
