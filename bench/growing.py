"""Files of any size in each format, for the scaling suite. Each function returns a file of `count` items."""

import gzip
from collections.abc import Iterable

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper


def _text(*parts: Iterable[str]) -> bytes:
    return "\n".join(line for part in parts for line in part).encode()


# Networks. Given [[0, 0], [0, 0]] as `v0`, each makes ones of its one output.


def _onnx(nodes: list[NodeProto]) -> bytes:
    last = nodes[-1].output[0]
    nodes += [helper.make_node("Mul", [last, "zero"], ["z"]), helper.make_node("Exp", ["z"], ["y"])]
    lists = {"flat": [4], "square": [2, 2], "start": [1], "end": [3], "swap": [1, 0]}
    constants = [numpy_helper.from_array(np.array(values), name) for name, values in lists.items()]
    constants.append(numpy_helper.from_array(np.zeros((), np.float32), "zero"))
    source = helper.make_tensor_value_info("v0", TensorProto.FLOAT, [2, 2])
    graph = helper.make_graph(nodes, "net", [source], [helper.make_empty_tensor_value_info("y")], constants)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())


def onnx_chain(count: int) -> bytes:
    """Residual blocks."""
    nodes = []
    for i in range(0, count, 4):
        nodes += [
            helper.make_node("MatMul", [f"v{i}", f"v{i}"], [f"v{i + 1}"]),
            helper.make_node("Tanh", [f"v{i + 1}"], [f"v{i + 2}"]),
            helper.make_node("Add", [f"v{i + 2}", f"v{i}"], [f"v{i + 3}"]),
            helper.make_node("Softmax", [f"v{i + 3}"], [f"v{i + 4}"]),
        ]
    return _onnx(nodes)


def onnx_views(count: int) -> bytes:
    """A chain of views that strides cannot express."""
    nodes = []
    for i in range(0, count, 5):
        nodes += [
            helper.make_node("Concat", [f"v{i}", "v0"], [f"v{i + 1}"], axis=0),
            helper.make_node("Slice", [f"v{i + 1}", "start", "end"], [f"v{i + 2}"]),
            helper.make_node("Transpose", [f"v{i + 2}"], [f"v{i + 3}"]),
            helper.make_node("Reshape", [f"v{i + 3}", "flat"], [f"v{i + 4}"]),
            helper.make_node("Reshape", [f"v{i + 4}", "square"], [f"v{i + 5}"]),
        ]
    return _onnx(nodes)


def onnx_lookups(count: int) -> bytes:
    """Each index comes from the lookup before, and the importer asks of each whether it is a constant."""
    nodes = [
        helper.make_node("ReduceMax", ["v0"], ["top"], keepdims=0),
        helper.make_node("Cast", ["top"], ["i0"], to=TensorProto.INT64),
    ]
    nodes += [helper.make_node("Gather", ["swap", f"i{i}"], [f"i{i + 1}"]) for i in range(count)]
    return _onnx([*nodes, helper.make_node("Gather", ["v0", f"i{count}"], ["row"])])


def onnx_fan(count: int) -> bytes:
    """Every node reads the input, and one reads them all."""
    names = [f"v{i + 1}" for i in range(count)]
    nodes = [helper.make_node("Tanh", ["v0"], [name]) for name in names]
    return _onnx([*nodes, helper.make_node("Concat", names, ["all"], axis=0)])


def _caffe(layers: list[tuple[str, Iterable[int], int]]) -> bytes:
    """From the type, the bottoms and the top of each."""
    lines = []
    for kind, bottoms, top in layers:
        wires = " ".join(f'bottom: "v{bottom}"' for bottom in bottoms)
        lines.append(f'layer {{ name: "v{top}" type: "{kind}" {wires} top: "v{top}" }}')
    ones = (
        f'layer {{ name: "y" type: "Power" bottom: "v{layers[-1][2]}" top: "y" power_param {{ power: 0 }} }}'
    )
    return _text(['input: "v0" input_shape { dim: 2 dim: 2 }'], lines, [ones])


def caffe_chain(count: int) -> bytes:
    return _caffe([("TanH" if i % 2 else "Sigmoid", [i], i + 1) for i in range(count)])


def caffe_fan(count: int) -> bytes:
    tops = range(1, count + 1)
    return _caffe([*(("TanH", [0], top) for top in tops), ("Concat", tops, count + 1)])


# Matrices, with about `count` entries.


def coordinates(count: int) -> bytes:
    """Poisson's equation on a strip ten points wide, as the lower triangle."""
    n = count // 5
    entries = [f"{i} {i} 4.5" for i in range(1, n + 1)]
    entries += [f"{i} {i - step} -1" for step in (1, 10) for i in range(1 + step, n + 1)]
    return _text(["%%MatrixMarket matrix coordinate real symmetric", f"{n} {n} {len(entries)}"], entries)


def gzipped_coordinates(count: int) -> bytes:
    return gzip.compress(coordinates(count), 1)


def dense(count: int) -> bytes:
    head = ["%%MatrixMarket matrix array real general", f"{count // 10} 10"]
    return _text(head, (f"{i}.5" for i in range(count)))


# Factor graphs: chains of `count` factors, but for the last.


def uai(count: int) -> bytes:
    head = ["MARKOV", f"{count + 1}", "2 " * (count + 1), f"{count}"]
    return _text(
        head, (f"2 {i} {i + 1}" for i in range(count)), (f"4 {2 + i % 7} 1 1 2" for i in range(count))
    )


def libdai(count: int) -> bytes:
    return _text([f"{count}"], (f"\n2\n{i} {i + 1}\n2 2\n2\n0 {2 + i % 7}\n3 1" for i in range(count)))


def cnf(count: int) -> bytes:
    return _text([f"p cnf {count + 1} {count}"], (f"{i + 1} -{i + 2} 0" for i in range(count)))


def nands(count: int) -> bytes:
    return _text([f"{count + 1} {count}"], (f"2 {i} {i + 1}" for i in range(count)))


def alist(count: int) -> bytes:
    head = [f"{count + 1} {count}", "2 2", f"1 {'2 ' * (count - 1)}1", "2 " * count]
    checks = ["1", *(f"{i} {i + 1}" for i in range(1, count)), f"{count}"]
    return _text(head, checks, (f"{i + 1} {i + 2}" for i in range(count)))


def bif(count: int) -> bytes:
    variables = (f"variable v{i} {{ type discrete[2] {{ a, b }}; }}" for i in range(count))
    tables = (f"probability(v{i + 1} | v{i}) {{ (a) 0.9 0.1; (b) 0.2 0.8; }}" for i in range(count - 1))
    return _text(variables, ["probability(v0) { table 0.5 0.5; }"], tables)


def bif_states(count: int) -> bytes:
    """A variable of `count` states, and its child."""
    states = ", ".join(f"s{i}" for i in range(count))
    head = [
        f"variable parent {{ type discrete[{count}] {{ {states} }}; }}",
        "variable child { type discrete[2] { a, b }; }",
        f"probability(parent) {{ table {f'{1 / count} ' * count}; }}",
        "probability(child | parent) {",
    ]
    return _text(head, (f"(s{i}) 0.5 0.5;" for i in range(count)), ["}"])
