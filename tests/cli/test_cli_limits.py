"""Small files that ask for very much. Each is refused, or answered, in 100 MB and with no long wait."""

import gzip
import resource
import struct
import zlib

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from bench import growing


def within(**limits):
    """Options for a process whose limits are these, such as `NOFILE`. The one on time only ends a hang."""

    def apply():
        for name, most in {"CPU": 30, **limits}.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))

    return {"preexec_fn": apply}


FRUGAL = within(DATA=100 * 10**6)


def network(body, functions="", **constants):
    """From ONNX's text syntax. Its input is `x`, of one pixel."""
    head = '<ir_version: 10, opset_import: ["": 20, "my": 1]> net (float[1, 1, 1, 1] x) => (float[] y)'
    model = parser.parse_model(f"{head} {{ {body} }} {functions}")
    model.graph.initializer.extend(numpy_helper.from_array(np.array(v), k) for k, v in constants.items())
    return model.SerializeToString()


def function(name, body, attributes=""):
    return f'<domain: "my", opset_import: ["": 20, "my": 1]> {name} {attributes} (x) => (y) {{ {body} }}\n'


def doubling_calls(depth=30, last="y = Relu(x)"):
    functions = [function(f"f{i}", f"t = my.f{i + 1}(x) y = my.f{i + 1}(t)") for i in range(depth)]
    return network("y = my.f0(x)", "".join(functions) + function(f"f{depth}", last))


def doubling_attributes():
    """Few enough nodes, but each copy of the last has a long list."""
    return doubling_calls(14, f"c = Constant <value_floats = {[0.5] * 20_000}> () y = Add(x, c)")


def doubling_graphs():
    """Each function passes on a graph that holds two of the one that it was given."""
    twice = "two () => (y) { y = If <then_branch: graph = @g, else_branch: graph = @g> (x) }"
    functions = [function(f"f{i}", f"y = my.f{i + 1} <g = {twice}> (x)", "<g>") for i in range(28)]
    last = function("f28", "y = If <then_branch: graph = @g, else_branch: graph = @g> (x)", "<g>")
    return network("y = my.f0 <g = one () => (y) { y = Relu(x) }> (x)", "".join(functions) + last)


def nested_maps():
    body = "y = Relu(item)"
    for _ in range(4):
        body = f"s = SequenceMap <body = b (item) => (y) {{ {body} }}> (items) y = SequenceAt(s, zero)"
    return network(
        f"wide = Expand(x, size) items = SplitToSequence(wide) {body}", size=[300, 1, 1, 1], zero=0
    )


def long_map():
    """Few enough items, but each gets a copy of a long body."""
    chain = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(2000))
    mapped = f"s = SequenceMap <body = b (v0) => (v2000) {{ {chain} }}> (items) y = SequenceAt(s, zero)"
    return network(
        f"wide = Expand(x, size) items = SplitToSequence(wide) {mapped}", size=[9000, 1, 1, 1], zero=0
    )


def shared_flags():
    """Each tensor of booleans is copied, and all name the same external bytes, which are the model's own."""
    model = onnx.load_from_string(network("y = Relu(x)", padding=np.full(2**19, 2, np.uint8)))
    for i in range(4000):
        tensor = model.graph.initializer.add(name=f"b{i}", data_type=onnx.TensorProto.BOOL, dims=[2**19])
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="FILE")
        tensor.external_data.add(key="length", value=str(2**19))
    return model.SerializeToString()


def wide_inputs(count, shape):
    inputs = ", ".join(f"float{shape} x{i}" for i in range(count))
    text = f'<ir_version: 10, opset_import: ["": 20]> net ({inputs}) => (float[] y) {{ y = Relu(x0) }}'
    return parser.parse_model(text).SerializeToString()


def many_tables():
    ranges = " ".join(f"r{i} = Range(zero, end, one)" for i in range(500))
    total = f"sum = Sum({', '.join(f'r{i}' for i in range(500))}) y = Cast <to = 1> (sum)"
    return network(f"{ranges} {total}", zero=0, end=10**6, one=1)


def gzip_bomb():
    return gzip.compress(b"%%MatrixMarket matrix array real general\n") + gzip.compress(b"\n" * 2**24) * 1000


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


def jpeg(scans, side=8):
    """Progressive and grey, with the data of one block. Each later scan says that it has no detail."""

    def segment(marker, payload):
        return bytes([0xFF, marker]) + struct.pack(">H", len(payload) + 2) + payload

    frame = b"\x08" + struct.pack(">HH", side, side) + b"\1\1\x11\0"
    head = b"\xff\xd8" + segment(0xDB, b"\0" + b"\1" * 64) + segment(0xC2, frame)
    head += b"".join(segment(0xC4, bytes([kind, 1]) + bytes(16)) for kind in (0x00, 0x10))
    first, later = (segment(0xDA, b"\1\1\0" + band + b"\0") + b"\x7f" for band in (b"\0\0", b"\1\x3f"))
    return head + first + later * (scans - 1) + b"\xff\xd9"


def default_rows():
    """Each table is within the limit, but not all together."""
    names = [f"v{i}" for i in range(40)]
    variables = "".join(f"variable {name} {{ type discrete[2] {{a, b}}; }}\n" for name in names)
    tables = [
        f"probability({name} | {' '.join(names[:22])}) {{ default 0.{name[1:]} 0.{100 - int(name[1:])}; }}"
        for name in names[22:]
    ]
    return (variables + "\n".join(tables)).encode()


def caffe(layer):
    return f'input: "x" input_shape {{ dim: [1, 1, 1, 1] }} layer {{ bottom: "x" top: "y" {layer} }}'.encode()


RUN = "run FILE -i x.npy --max-memory 32M"
INPUT = "run m.onnx -i FILE"
EMPTY_MATRIX = b"%%%%MatrixMarket matrix coordinate real general\n%d %d 0"
ONE = np.float32(1)

PAST_LIMITS = {
    "calls": (doubling_calls, "run FILE -i x.npy", "functions expand past the limit"),
    "copied attributes": (doubling_attributes, RUN, "limit of 32.0 MiB"),
    "long map": (long_map, RUN, "limit of 32.0 MiB"),
    "shared flags": (shared_flags, RUN, "the same external data past the limit"),
    "stand-ins": (lambda: wide_inputs(100, [2**22]), "bench FILE --max-memory 32M", "of 32.0 MiB"),
    "resized picture": (
        lambda: wide_inputs(1, [1, 3, 2**14, 2**14]),
        "run FILE -i dot.pgm --max-memory 32M",
        "of 32.0 MiB",
    ),
    "fields": (
        lambda: gzip.compress(b'input: "x" input_shape { dim: [' + b"1," * 2**23 + b"1] }"),
        "inspect FILE",
        "the fields are past the limit",
    ),
    "passed graphs": (doubling_graphs, RUN, "past the limit"),
    "nested maps": (nested_maps, RUN, "the 300 items of a SequenceMap share"),
    "sequence": (
        lambda: network(
            "wide = Expand(x, size) s = SplitToSequence(wide) y = SequenceAt(s, zero)",
            size=[2**24, 1, 1, 1],
            zero=0,
        ),
        RUN,
        "a sequence of 16777216 is past the limit",
    ),
    "tables": (many_tables, RUN, "past the limit of 32.0 MiB"),
    "resize": (lambda: network("y = Resize(x, , , size)", size=[1, 1, 1, 2**24]), RUN, "limit of 32.0 MiB"),
    "noise": (lambda: network("y = RandomNormal <shape = [1000000000]> ()"), RUN, "limit of 32.0 MiB"),
    "broadcast data": (
        lambda: network("c = ConstantOfShape(size) i = NonZero(c) y = Cast <to = 1> (i)", size=[2**30]),
        RUN,
        "limit of 32.0 MiB",
    ),
    "empty rows": (
        lambda: network("c = ConstantOfShape(size) y = Unique <axis = 0> (c)", size=[2**40, 0]),
        RUN,
        "limit of 32.0 MiB",
    ),
    "costly shape": (
        lambda: network(
            "c = Expand(one, size) d = Abs(c) n = ReduceMax(d) y = Expand(x, n)", one=[1], size=[2**30]
        ),
        RUN,
        "limit of 32.0 MiB",
    ),
    "slice of a huge view": (
        lambda: network(
            "c = Concat <axis = 3> (x, x) t = Tile(c, times) y = Slice(t, start, end, axis, step)",
            times=[1, 1, 1, 2**44],
            start=[0],
            end=[2**60],
            axis=[3],
            step=[9],
        ),
        RUN,
        "limit of 32.0 MiB",
    ),
    "random weights": (
        lambda: caffe('type: "InnerProduct" inner_product_param { num_output: 500000000 }'),
        "bench FILE --max-memory 32M",
        "limit of 32.0 MiB",
    ),
    "gzip": (gzip_bomb, "inspect FILE", "past the limit of 256 times its size"),
    "rows": (lambda: EMPTY_MATRIX % (2**31, 1), "inspect FILE", "past the limit of 2147483647"),
    "matrix": (lambda: EMPTY_MATRIX % (10**8, 10**8), "solve FILE --max-memory 1G", "limit of 1.0 GiB"),
    "dense matrix": (lambda: EMPTY_MATRIX % (30000, 30000), INPUT, "may leave unlisted"),
    "dense complex matrix": (
        lambda: EMPTY_MATRIX.replace(b"real", b"complex") % (2**26, 1),
        INPUT,
        "may leave unlisted",
    ),
    "pixels": (lambda: png(2**15, 2**15), INPUT, "past the limit of 268435456 pixels"),
    "absent pixels": (lambda: png(2**14, 2**14), INPUT, "too short"),
    "absent blocks": (lambda: jpeg(2, 16_000), INPUT, "too short"),
    "scans": (lambda: jpeg(257), INPUT, "past the limit of 256 scans"),
    "default rows": (default_rows, "infer FILE", "may leave unlisted"),
    "empty table": (lambda: b"1\n2\n0 1\n30000 2048\n0\n", "infer FILE", "may leave unlisted"),
    "variables": (lambda: b"p cnf 500000000 0", "infer FILE", "out of range"),
}


@pytest.mark.parametrize(("make", "command", "message"), PAST_LIMITS.values(), ids=PAST_LIMITS)
def test_a_refusal_takes_little_memory(plait, make, command, message):
    plait.array(np.ones((1, 1, 1, 1), np.float32))
    plait.identity([1, 1, 8, 8])
    (plait.folder / "dot.pgm").write_text("P2 1 1 255 7")
    (plait.folder / "FILE").write_bytes(make())
    assert message in plait(*command.split(), status=2, **FRUGAL).stderr


def spread(side, step, value):
    picture = np.zeros((side, side), np.float32)
    picture[::step, ::step] = value
    return picture


def folded_chain():
    sums = " ".join(f"c{i + 1} = Add(c{i}, one)" for i in range(60))
    return network(
        f"c0 = Expand(one, size) {sums} top = ReduceMax(c60) y = Mul(top, x)", one=ONE, size=[2**19]
    )


LONG = 2**20
SQUARE = np.ones((64, 1, 2, 2), np.float32)
WIDEN = "wide = Expand(x, size)"

WITHIN_LIMITS = {
    "window of padding": (
        network(f"y = MaxPool <kernel_shape = [1, {LONG}], pads = [0, {LONG - 1}, 0, {LONG - 1}]> (x)"),
        np.full(LONG, 3),
    ),
    "sum of padding": (
        network(f"y = LpPool <p = 1, kernel_shape = [1, {LONG}], pads = [0, {LONG - 1}, 0, {LONG - 1}]> (x)"),
        np.full(LONG, 3),
    ),
    "stride of a lone pixel": (
        network(
            f"{WIDEN} y = ConvTranspose <strides = [2000, 2000]> (wide, w)", size=[1, 64, 1, 1], w=SQUARE
        ),
        np.full((2, 2), 3 * 64),
    ),
    "stride past the kernel": (
        network(
            f"{WIDEN} y = ConvTranspose <strides = [700, 700]> (wide, w)",
            size=[1, 64, 2, 2],
            w=SQUARE[..., :1, :1],
        ),
        spread(701, 700, 3 * 64),
    ),
    "dilation": (
        network(
            f"{WIDEN} y = ConvTranspose <dilations = [700, 700]> (wide, w)", size=[1, 64, 1, 1], w=SQUARE
        ),
        spread(701, 700, 3 * 64),
    ),
    "empty lines": (
        network("c = ConstantOfShape(size) s = Softmax(c) t = ReduceSum(s) y = Add(x, t)", size=[2**40, 0]),
        [3],
    ),
    "long name": (
        network(f"[{'n' * 2**20}] y = Sum({', '.join(['x'] * 500)})"),
        [3 * 500],
    ),
    "folded chain": (folded_chain(), [3 * 61]),
}


@pytest.mark.parametrize(("model", "expected"), WITHIN_LIMITS.values(), ids=WITHIN_LIMITS)
def test_a_small_answer_takes_little_memory(plait, model, expected):
    (plait.folder / "m.onnx").write_bytes(model)
    x = plait.array(np.full((1, 1, 1, 1), 3, np.float32))
    plait("run", "m.onnx", "-i", x, "-o", "out", "--threads", 1, **FRUGAL)
    np.testing.assert_array_equal(np.load(plait.folder / "out/y.npy").squeeze(), np.squeeze(expected))


def test_a_shape_that_takes_much_work_is_left_to_a_plan(plait):
    body = "c = Expand(one, size) p = MatMul(c, c) t = ReduceMax <keepdims = 0> (p) "
    body += "n = Cast <to = 7> (t) s = Reshape(n, list) y = Expand(x, s)"
    (plait.folder / "m.onnx").write_bytes(network(body, one=ONE, size=[1500, 1500], list=[1]))
    (y,) = plait.outputs("m.onnx", "-i", plait.array(np.ones((1, 1, 1, 1), np.float32)))
    assert y.shape == (1, 1, 1, 1500)


def test_as_many_scans_as_the_limit(plait):
    (plait.folder / "grey.jpg").write_bytes(jpeg(256))
    (y,) = plait.outputs(plait.identity([1, 1, 8, 8]), "-i", "grey.jpg", "--scale", 1)
    assert (y == 128).all()


def test_text_that_packs_very_well_is_read(plait):
    head = b"%%MatrixMarket matrix array real general\n1 1\n"
    (plait.folder / "a.gz").write_bytes(gzip.compress(head + b"\n" * 2**25 + b"7"))
    assert plait.json("inspect", "a.gz")["l1_norm"] == 7


def test_a_larger_file_may_leave_more_entries_out(plait):
    """Each of 4,200 tables lists 64 of its 4,096 entries."""
    diagonal = "".join(f"{65 * state} 1\n" for state in range(64))
    tables = "".join(f"\n2\n{i} {i + 1}\n64 64\n64\n{diagonal}" for i in range(4200))
    (plait.folder / "chain.fg").write_text(f"4200\n{tables}")
    assert plait.json("inspect", "chain.fg")["factor_count"] == 4200


def test_external_files_hold_no_descriptors(plait):
    weights = {f"w{i}": np.full(1, i, np.float32) for i in range(200)}
    file = plait.folder / plait.model([("Sum", list(weights), "y")], {}, {"y": [1]}, weights)
    onnx.save(
        onnx.load(file), file, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    assert (plait.folder / "w199").exists()
    plait("run", file, "-o", "out", **within(NOFILE=32))
    assert np.load(plait.folder / "out/y.npy") == sum(range(200))


@pytest.mark.parametrize("make", [growing.onnx_views, growing.onnx_lookups, growing.caffe_chain])
def test_a_chain_of_100_000_nodes_needs_little_stack(plait, make):
    (plait.folder / "chain").write_bytes(make(100_000))
    plait("run", "chain", "-i", plait.array(np.zeros((2, 2), np.float32)), "-o", "out", **within(STACK=2**18))
    assert (np.load(plait.folder / "out/y.npy") == 1).all()
