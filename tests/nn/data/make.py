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

if __name__ == "__main__":
    for name, text in [("detector", DETECTOR), ("decoder", DECODER)]:
        save(parser.parse_model(text), Path(__file__).with_name(f"{name}.onnx"))
