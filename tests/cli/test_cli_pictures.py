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


def test_shape_resizes_a_picture_where_the_model_leaves_that_open(plait):
    picture = Image.fromarray(RGB[..., 0])
    picture.save(plait.folder / "grey.png")
    model = plait.identity([1, 1, "height", "width"])
    (seen,) = plait.outputs(model, "-i", "grey.png", "--shape", "1x1x8x12", "--scale", 1)
    np.testing.assert_allclose(seen[0, 0], picture.convert("F").resize((12, 8), Image.BILINEAR), atol=1e-3)
    assert "must be float32 [1, 1," in plait.refusal("run", model, "-i", "grey.png", "--shape", "1x3x8x12")
    array = plait.array(seen)
    assert "only a picture can be resized" in plait.refusal("run", model, "-i", array, "--shape", "1x1x8x8")
