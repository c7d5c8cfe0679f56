"""Writes the models that the C++ tests read."""

from pathlib import Path

from onnx import parser, save

# A heavy layer, a selection whose size depends on the data, and a light tail.
DETECTOR = """
<ir_version: 10, opset_import: ["": 18]>
detector (float[256, 64] x) => (float[found, 256] y) <float nought = {0}, int64[1] columns = {1}> {
    transposed = Transpose (x)
    products = MatMul (x, transposed)
    scores = ReduceMax <keepdims = 0> (x, columns)
    good = Greater (scores, nought)
    rows = Compress <axis = 0> (products, good)
    y = Sqrt (rows)
}
"""

# A heavy loop that adds a row to its result at each turn.
DECODER = """
<ir_version: 10, opset_import: ["": 18]>
decoder (float[32, 32] x, int64 turns) => (float[rows, 32] y) <bool yes = {1}, int64[1] down = {0}> {
    last, y = Loop (turns, yes, x, x) <body = turn (int64 i, bool go, float[32, 32] state, float[n, 32] all)
            => (bool more, float[32, 32] next, float[m, 32] longer) {
        next = MatMul (state, x)
        row = ReduceMax (next, down)
        longer = Concat <axis = 0> (all, row)
        more = Identity (go)
    }>
}
"""

# Causal attention to a cache, with the mask that exporters work out from the shapes.
GENERATOR = """
<ir_version: 10, opset_import: ["": 18]>
generator (float[batch, 2, length, 8] x, float[batch, 2, earlier, 8] past)
        => (float[batch, 2, length, 8] y, float[batch, 2, total, 8] present)
        <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] second = {1}, float nought = {0},
         float lowest = {-3.4e38}> {
    present = Concat <axis = 2> (past, x)
    past_shape = Shape (past)
    present_shape = Shape (present)
    start = Gather (past_shape, two)
    end = Gather (present_shape, two)
    keys = Range (zero, end, one)
    queries = Range (start, end, one)
    column = Unsqueeze (queries, second)
    is_earlier = LessOrEqual (keys, column)
    bias = Where (is_earlier, nought, lowest)
    transposed = Transpose <perm = [0, 1, 3, 2]> (present)
    products = MatMul (x, transposed)
    scores = Add (products, bias)
    weights = Softmax (scores)
    y = MatMul (weights, present)
}
"""

if __name__ == "__main__":
    for name, text in [("detector", DETECTOR), ("decoder", DECODER), ("generator", GENERATOR)]:
        save(parser.parse_model(text), Path(__file__).with_name(f"{name}.onnx"))
