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

if __name__ == "__main__":
    save(parser.parse_model(DETECTOR), Path(__file__).with_name("detector.onnx"))
