"""Published Caffe networks, from a folder outside the repository."""

import cv2
import pytest
from caffe_models import opencv
from test_onnx_trained import SHARED, assert_close, every_math

import plait

MODELS = SHARED / "data" / "caffe"

pytestmark = pytest.mark.skipif(not MODELS.is_dir(), reason=f"there is no {MODELS}; set PLAIT_SHARED")


def photos(shape):
    count, channels, height, width = shape
    photo = cv2.imread(str(SHARED / "data/photos/astronaut.png"))
    crops = [photo[10 * i :, 20 * i :] for i in range(count)]
    return cv2.dnn.blobFromImages(crops, 1 / 128, (width, height), (127, 127, 127), True)[:, :channels].copy()


@every_math
@pytest.mark.parametrize(
    ("prototxt", "weights", "layers", "shapes"),
    [
        ("lenet/lenet", "lenet/lenet_iter_10000", ["prob"], [(1, 1, 28, 28), (5, 1, 28, 28)]),
        ("lenet/lenet_v1format", "lenet/lenet_iter_10000", ["prob"], [(2, 1, 28, 28)]),
        ("mtcnn/det1", "mtcnn/det1", ["conv4-2", "prob1"], [(1, 3, 12, 12), (1, 3, 97, 130), (2, 3, 40, 33)]),
        ("mtcnn/det2", "mtcnn/det2", ["conv5-2", "prob1"], [(1, 3, 24, 24), (7, 3, 24, 24)]),
        ("ultraface/RFB-320", "ultraface/RFB-320", ["boxes", "scores"], [(1, 3, 240, 320), (1, 3, 120, 200)]),
    ],
)
def test_matches_opencv(prototxt, weights, layers, shapes, math):
    files = [MODELS / f"{prototxt}.prototxt", MODELS / f"{weights}.caffemodel"]
    model = plait.load(*files, math=math)
    for shape in shapes:
        inputs = {model.inputs[0].name: photos(shape)}
        assert_close(model.run(inputs), opencv(files, inputs, layers))


def test_a_caffemodel_that_holds_its_structure_runs_alone():
    files = [MODELS / "ultraface/RFB-320.prototxt", MODELS / "ultraface/RFB-320.caffemodel"]
    inputs = {"input": photos((1, 3, 240, 320))}
    assert_close(plait.load(files[1]).run(inputs), opencv(files, inputs, ["boxes", "scores"]))


def test_a_snapshot_of_training_asks_for_its_prototxt():
    with pytest.raises(plait.InputError, match="deploy prototxt"):
        plait.load(MODELS / "lenet/lenet_iter_10000.caffemodel")
