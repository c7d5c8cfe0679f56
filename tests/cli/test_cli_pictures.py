import struct
import zlib

import numpy as np
import pytest
from PIL import Image

RGB = np.random.default_rng(0).integers(0, 256, (30, 40, 3), "uint8")


@pytest.fixture
def photo(plait):
    Image.fromarray(RGB).save(plait.folder / "photo.png")
    return "photo.png"


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ([1, 3, 30, 40], (2, 0, 1)),
        (["n", 3, "h", "w"], (2, 0, 1)),
        ([None] * 4, (2, 0, 1)),
        ([3, 30, 40], (2, 0, 1)),
        ([1, "h", "w", 3], (0, 1, 2)),
        ([30, 40, 3], (0, 1, 2)),
    ],
)
def test_the_layout_follows_the_declared_shape(plait, photo, shape, axes):
    (got,) = plait.outputs(plait.identity(shape), "-i", photo)
    assert got.ndim == len(shape)
    np.testing.assert_allclose(got.squeeze(), RGB.transpose(axes) / 255, 1e-6)


@pytest.mark.parametrize("size", [(7, 9), (64, 97), (11, 80), (1, 1)])
def test_resizing_matches_pillow(plait, photo, size):
    (got,) = plait.outputs(plait.identity([1, 3, *size]), "-i", photo, "--scale", 1)
    planes = [Image.fromarray(plane) for plane in np.float32(RGB).transpose(2, 0, 1)]
    want = [plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes]
    np.testing.assert_allclose(got[0], want, atol=1e-3)


def test_mean_and_std_are_in_the_order_of_the_models_channels(plait, photo):
    options = ["--bgr", "--scale", "0.5", "--mean", "-1,2,3", "--std", "4,5,6"]
    (got,) = plait.outputs(plait.identity([1, 30, 40, 3]), "-i", photo, *options)
    np.testing.assert_allclose(got[0], (RGB[..., ::-1] * 0.5 - [-1, 2, 3]) / [4, 5, 6], 1e-6)


def test_colour_becomes_grey_and_grey_colour(plait, photo):
    grey = Image.fromarray(RGB).convert("L")
    (got,) = plait.outputs(plait.identity(["n", 30, 40]), "-i", photo, "--scale", 1)
    np.testing.assert_allclose(got[0], grey, atol=0.51)

    grey.save(plait.folder / "grey.pgm")
    (got,) = plait.outputs(plait.identity([1, 3, 30, 40]), "-i", "grey.pgm", "--scale", 1)
    np.testing.assert_array_equal(got[0], [grey] * 3)


def test_an_integer_input_gets_raw_pixels(plait, photo):
    (got,) = plait.outputs(plait.identity([1, 30, 40, 3], "uint8"), "-i", photo)
    np.testing.assert_array_equal(got[0], RGB, strict=True)


def test_run_says_what_it_did(plait):
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(RGB).save(plait.folder / "photo.jpg", exif=exif)
    done = plait("run", plait.identity([1, 3, 8, 16]), "-i", "photo.jpg", "--mean", "0.5", "--std", "1,2,3")
    assert done.stdout.splitlines()[0] == (
        "x: photo.jpg, 30x40 colour, turned upright, resized to 16x8, as RGB NCHW, "
        "(pixel / 255 - 0.5) / [1, 2, 3]"
    )


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "message"),
    [
        ([1, 784], "float32", [], "float32 [1, 784], which is not one picture"),
        ([1, 4, 8, 8], "float32", [], "not one picture of 1 or 3 channels"),
        ([2, 3, 8, 8], "float32", [], "not one picture"),
        ([1, 3, 99999, 99999], "float32", [], "past the limit"),
        ([1, 1, 8, 8], "float32", ["--mean", "1,2,3"], "it has one channel"),
        ([1, 3, 8, 8], "float32", ["--std", "0"], "--std cannot be 0"),
        ([1, 3, 8, 8], "uint8", ["--scale", "2"], "takes raw pixels"),
        ([1, 3, 8, 8], "int8", [], "cannot hold pixels"),
    ],
)
def test_what_cannot_fit_is_refused(plait, photo, shape, dtype, options, message):
    assert message in plait.refusal("run", plait.identity(shape, dtype), "-i", photo, *options)


def test_picture_options_without_a_picture_draw_a_warning(plait):
    done = plait("run", plait.identity([]), "-i", plait.array(np.float32(1)), "--mean", 1)
    assert "no input is a picture" in done.stderr


def test_a_mean_for_another_scale_draws_a_warning(plait, photo):
    arguments = ["run", plait.identity([1, 3, 8, 8]), "-i", photo, "--mean", "104,117,123"]
    assert "give --scale 1" in plait(*arguments).stderr
    assert plait(*arguments, "--scale", 1).stderr == ""


def test_shape_resizes_a_picture_where_the_model_leaves_that_open(plait):
    picture = Image.fromarray(RGB[..., 0])
    picture.save(plait.folder / "grey.png")
    model = plait.identity([1, 1, "height", "width"])
    (seen,) = plait.outputs(model, "-i", "grey.png", "--shape", "1x1x8x12", "--scale", 1)
    np.testing.assert_allclose(seen[0, 0], picture.convert("F").resize((12, 8), Image.BILINEAR), atol=1e-3)
    assert "must be float32 [1, 1," in plait.refusal("run", model, "-i", "grey.png", "--shape", "1x3x8x12")
    array = plait.array(seen)
    assert "only a picture can be resized" in plait.refusal("run", model, "-i", array, "--shape", "1x1x8x8")


def save_png(path, samples, depth, kind, **chunks):
    """Pillow writes few of the kinds. `samples` is [height, width, channels]."""
    if depth == 16:
        rows = samples.astype(">u2").reshape(len(samples), -1)
    else:
        bits = np.unpackbits(samples.astype("u1")[..., None], axis=-1)[..., -depth:]
        rows = np.packbits(bits.reshape(len(samples), -1), axis=-1)
    chunks = {
        "IHDR": struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], depth, kind, 0, 0, 0),
        "gAMA": struct.pack(">I", 45455),
        **chunks,
        "IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        "IEND": b"",
    }
    with path.open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for name, data in chunks.items():
            body = name.encode() + data
            file.write(struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body)))


def seen(plait, file, channels, dtype="float32", *options):
    return plait.outputs(plait.identity([1, "h", "w", channels], dtype), "-i", file, *options)[0][0]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("file", "white"), [("a.png", 65535), ("a.pnm", 65535), ("a.pnm", 4095)])
def test_16_bits_are_kept(plait, file, white, channels):
    deep = np.random.default_rng(0).integers(0, white + 1, (5, 7, channels))
    save_png(plait.folder / "a.png", deep, 16, channels - 1)
    header = f"P{5 + channels // 3} 7 5 {white}\n"
    (plait.folder / "a.pnm").write_bytes(header.encode() + deep.astype(">u2").tobytes())
    np.testing.assert_allclose(seen(plait, file, channels), deep / white, 1e-6)
    np.testing.assert_allclose(seen(plait, file, channels, "float32", "--scale", 1), deep * 255 / white, 1e-6)
    np.testing.assert_array_equal(seen(plait, file, channels, "uint8"), np.round(deep * 255 / white))
    for dtype in ("uint16", "int32"):
        np.testing.assert_array_equal(seen(plait, file, channels, dtype), deep)
    if white < 2**15:
        np.testing.assert_array_equal(seen(plait, file, channels, "int16"), deep)
    else:
        narrow = plait.identity([1, 5, 7, channels], "int16")
        assert f"cannot hold the picture's sample {deep.max()}" in plait.refusal("run", narrow, "-i", file)


def test_16_bits_are_turned_upright(plait):
    exif, deep = Image.Exif(), RGB.astype(int) * 251
    exif[0x112] = 6
    save_png(plait.folder / "a.png", deep, 16, 2, eXIf=exif.tobytes().removeprefix(b"Exif\0\0"))
    np.testing.assert_array_equal(seen(plait, "a.png", 3, "uint16"), np.rot90(deep, -1))


@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("channels", [1, 3])
def test_alpha_is_laid_over_white(plait, channels, depth):
    white = 2**depth - 1
    stored = np.random.default_rng(0).integers(0, white + 1, (5, 7, channels + 1))
    stored[0, :2, -1] = 0, white
    save_png(plait.folder / "a.png", stored, depth, channels + 3)
    colour, alpha = stored[..., :-1] / white, stored[..., -1:] / white
    np.testing.assert_allclose(seen(plait, "a.png", channels), colour * alpha + 1 - alpha, atol=0.51 / white)


@pytest.mark.parametrize(("channels", "depth"), [(1, 1), (1, 2), (1, 4), (1, 8), (1, 16), (3, 8), (3, 16)])
def test_a_transparent_colour_becomes_white(plait, channels, depth):
    white = 2**depth - 1
    stored = np.random.default_rng(0).integers(0, white + 1, (5, 7, channels))
    key = stored[0, 0] = stored[0, 0] // 2
    save_png(plait.folder / "a.png", stored, depth, channels - 1, tRNS=key.astype(">u2").tobytes())
    want = np.where((stored == key).all(-1, keepdims=True), 1, stored / white)
    np.testing.assert_allclose(seen(plait, "a.png", channels), want, 1e-6)


@pytest.mark.parametrize("alphas", [[0], [255, 0, 100]])
def test_a_palette_is_laid_over_white(plait, alphas):
    palette, indices = RGB[0, :4], RGB[..., :1] % 4
    save_png(plait.folder / "a.png", indices, 2, 3, PLTE=palette.tobytes(), tRNS=bytes(alphas))
    alpha = np.pad(alphas, (0, 4 - len(alphas)), constant_values=255)[indices] / 255
    want = palette[indices[..., 0]] / 255 * alpha + 1 - alpha
    np.testing.assert_allclose(seen(plait, "a.png", 3), want, atol=0.51 / 255)
