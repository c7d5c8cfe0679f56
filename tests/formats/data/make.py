"""Writes the samples beside this script. NumPy, Pillow and onnx are the authorities on their formats."""

import struct
import zlib
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper, save_model
from PIL import Image

HERE = Path(__file__).parent
DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8")]


def write_arrays():
    for dtype in DTYPES:
        np.save(HERE / f"{dtype}.npy", np.array([[0, 1, 2], [3, 4, 100]]).astype(dtype))
    cube = np.arange(24, dtype="<i2").reshape(2, 3, 4)
    np.save(HERE / "fortran.npy", np.asfortranarray(cube))
    np.save(HERE / "big_endian.npy", cube.astype(">f8"))
    for version in (2, 3):
        with (HERE / f"version{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, np.asfortranarray(cube.astype(">i4")), (version, 0))
    np.save(HERE / "scalar.npy", np.float32(2.5))
    np.save(HERE / "empty.npy", np.zeros(0, np.int64))
    (HERE / "tensor.pb").write_bytes(
        numpy_helper.from_array(cube.astype(np.float32), "abc").SerializeToString()
    )


def interlaced_png(rgb):
    """Pillow reads Adam7 but does not write it."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    passes = [
        (0, 0, 8, 8),
        (0, 4, 8, 8),
        (4, 0, 8, 4),
        (0, 2, 4, 4),
        (2, 0, 4, 2),
        (0, 1, 2, 2),
        (1, 0, 2, 1),
    ]
    rows = b"".join(b"\0" + row.tobytes() for y, x, dy, dx in passes for row in rgb[y::dy, x::dx] if row.size)
    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 1)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def write_pictures():
    rgb = np.array(
        [[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[10, 20, 30], [128, 128, 128], [250, 240, 0]]], "u1"
    )
    picture = Image.fromarray(rgb)
    picture.save(HERE / "rgb.png")
    (HERE / "interlaced.png").write_bytes(interlaced_png(rgb))
    assert np.array_equal(Image.open(HERE / "interlaced.png"), rgb)
    picture.quantize(6).save(HERE / "palette.png", transparency=0)
    Image.fromarray(np.dstack([rgb, np.full((2, 3), 7, "u1")])).save(HERE / "alpha.png")
    Image.fromarray(np.array([[0, 257, 100 * 257, 65535]], "u2")).save(HERE / "grey16.png")
    Image.fromarray(np.array([[True, False, True]])).save(HERE / "grey1.png")
    quarter_turn = Image.Exif()
    quarter_turn[0x112] = 6
    picture.save(HERE / "turned.png", exif=quarter_turn)

    # JPEG keeps flat blocks of 8x8 almost exactly.
    blocks = picture.resize((24, 16), Image.Resampling.NEAREST)
    best = {"quality": 100, "subsampling": 0, "optimize": True}
    blocks.save(HERE / "rgb.jpg", **best)
    blocks.save(HERE / "progressive.jpg", progressive=True, **best)
    blocks.save(HERE / "turned.jpg", exif=quarter_turn, **best)
    blocks.convert("CMYK").save(HERE / "cmyk.jpg", **best)
    blocks.getchannel("R").save(HERE / "grey.jpg", **best)


def write_model():
    value = helper.make_tensor_value_info
    branch = helper.make_graph([helper.make_node("Neg", ["x"], ["z"])], "branch", [], [])
    node = helper.make_node(
        "Everything", ["x", "", "raw"], ["y"], "first", domain="ai.onnx",
        a_float=0.5, b_int=-3, c_string="text", d_tensor=numpy_helper.from_array(np.int64([7])),
        e_graph=branch, f_floats=[1.5, 2.5], g_ints=[-1, 1 << 40], h_strings=["p", "q"],
    )  # fmt: skip
    node.attribute.append(helper.make_attribute("i_empty", [], attr_type=helper.AttributeProto.INTS))
    inputs = [
        value("x", TensorProto.FLOAT, ["batch", 3, None, -1]),
        value("any_rank", TensorProto.INT64, None),
        value("scalar", TensorProto.BOOL, []),
        value("brain", TensorProto.BFLOAT16, [1]),
        helper.make_tensor_sequence_value_info("list", TensorProto.FLOAT, [1]),
    ]
    weights = [numpy_helper.from_array(np.float32([[1, 2], [3, 4]]), "raw")]
    for dtype in DTYPES:
        values = np.array([0, 1, -100 if dtype.kind in "if" else 200]).astype(dtype)
        weights.append(helper.make_tensor(dtype.name, helper.np_dtype_to_tensor_dtype(dtype), [3], values))
    graph = helper.make_graph([node], "main", inputs, [helper.make_empty_tensor_value_info("y")], weights)
    opsets = [helper.make_opsetid("", 13)]
    save_model(helper.make_model(graph, opset_imports=opsets, ir_version=8), HERE / "everything.onnx")


if __name__ == "__main__":
    write_arrays()
    write_pictures()
    write_model()
