"""Nodes that pad, resample, index, order and measure. Each family starts with a small one."""

from itertools import product

import numpy as np
from onnx_models import Net, fed, ints, node, noise, single

SMALL = noise(1, 2, 5, 6)
PLANES = noise(2, 3, 37, 150)
DEEP = noise(1, 20, 19, 23)


def indices(stop, *shape):
    return np.random.default_rng(stop).integers(-stop, stop, shape)


def after_convolution(net):
    """The node reads a map whose channels are last in memory."""
    (first,) = net.nodes
    first.input[0] = "mapped"
    channels = net.inputs["x"].shape[1]
    constants = {**net.constants, "mix": noise(channels, channels, 1, 1) / 4}
    nodes = [node("Conv", ["x", "mix"], ["mapped"]), first]
    return Net(nodes, net.inputs, constants, net.outputs, net.opset)


def paddings():
    yield single("Pad", SMALL, ints(0, 1, 2, 3, 0, 0, 1, 4), mode="reflect")
    for mode in ["constant", "edge", "reflect", "wrap"]:
        yield single("Pad", PLANES, ints(1, 0, 3, 40, 0, 2, 9, 1), mode=mode, opset=19)
        yield single("Pad", indices(99, 20_000), ints(9000, 3), mode=mode, opset=19)
        yield after_convolution(single("Pad", DEEP, ints(0, 0, 1, 2, 0, 0, 3, 4), mode=mode, opset=19))


def resizes():
    yield single("Resize", SMALL, None, None, ints(1, 2, 7, 4), mode="linear")
    for mode, (height, width) in product(["nearest", "linear", "cubic"], [(74, 301), (11, 29), (37, 7)]):
        yield single("Resize", PLANES, None, None, ints(2, 3, height, width), mode=mode)
        yield after_convolution(single("Resize", DEEP, None, None, ints(1, 20, height, width), mode=mode))
    yield single("Resize", PLANES, None, None, ints(2, 3, 9, 40), mode="linear", antialias=1)
    yield single("Resize", noise(1, 40, 50, 3), None, None, ints(1, 64, 33, 3), mode="linear")
    yield single("Resize", noise(1, 2, 5, 6, 20), None, None, ints(1, 2, 9, 4, 33), mode="linear")


def samples():
    yield fed("GridSample", SMALL, noise(1, 3, 4, 2), opset=20)
    for maps, mode, outside in product(
        [PLANES, DEEP], ["nearest", "linear", "cubic"], ["zeros", "reflection"]
    ):
        grid = noise(len(maps), 9, 31, 2) * 0.6
        yield fed("GridSample", maps, grid, mode=mode, padding_mode=outside, opset=20)
    yield fed("GridSample", noise(1, 2, 4, 5, 6), noise(1, 3, 4, 9, 3), padding_mode="border", opset=20)


def overlaps():
    yield single("Col2Im", noise(1, 12, 12), ints(5, 9), ints(2, 3), strides=[1, 3])
    yield single("Col2Im", noise(2, 8, 18 * 49), ints(37, 100), ints(2, 2), strides=[2, 2], dilations=[1, 3])
    yield single("ConvTranspose", DEEP, noise(20, 3, 4, 4), noise(3), strides=[2, 2], pads=[1] * 4)
    yield single("ConvTranspose", noise(1, 4, 700), noise(4, 1, 20), strides=[7], pads=[3, 9])


def peaks():
    yield single("MaxPool", SMALL, kernel_shape=[2, 2], outputs=("y", "i"))
    for order in (0, 1):
        window = {"kernel_shape": [3, 4], "strides": [2, 3], "pads": [1, 2, 0, 1], "storage_order": order}
        yield single("MaxPool", np.round(PLANES), outputs=("y", "i"), **window)


def gathers():
    yield fed("GatherElements", SMALL, indices(5, 1, 2, 3, 6), axis=2)
    for axis, shape in [(3, (2, 3, 30, 5000)), (2, (1, 3, 50, 150)), (0, (4, 2, 37, 99))]:
        yield fed("GatherElements", PLANES, indices(PLANES.shape[axis], *shape), axis=axis)
        yield fed("Gather", PLANES, indices(PLANES.shape[axis], 41), axis=axis)
    for reduction in ["add", "max"]:
        yield fed("ScatterND", noise(30, 200), indices(30, 90, 1), noise(90, 200), reduction=reduction)
        yield fed("ScatterElements", noise(30, 7), indices(30, 90, 7), noise(90, 7), reduction=reduction)


def orders():
    yield single("TopK", SMALL, ints(2), outputs=("y", "i"))
    ties = np.round(noise(2, 5000), 1)
    for x, count in product([ties, (10 * ties).astype(np.int64)], [1, 20, 50, 700, 5000]):
        yield single("TopK", x, ints(count), largest=count % 100 // 10 % 2, outputs=("y", "i"))
    for axis in (1, 2):
        yield single("CumSum", noise(3, 21, 600) / 8, np.array(axis))


def statistics():
    yield single("LogSoftmax", SMALL)
    yield single("LogSoftmax", 10 * noise(11, 9000))
    yield single("LogSoftmax", DEEP, axis=1)
    yield single("InstanceNormalization", PLANES, noise(3), noise(3))
    yield after_convolution(single("InstanceNormalization", DEEP, noise(20), noise(20)))
    yield single("GroupNormalization", DEEP, noise(20), noise(20), num_groups=4, opset=21)


def activations():
    def then(nodes, **inputs):
        nodes = [*nodes, node("Sigmoid", ["p"], ["s"]), node("Mul", ["p", "s"], ["y"])]
        return Net(nodes, inputs)

    yield then([node("MatMul", ["x", "w"], ["p"])], x=noise(5, 7), w=noise(7, 9))
    yield then([node("Conv", ["x", "w"], ["p"])], x=DEEP, w=noise(24, 20, 3, 3) / 9)
    gate = [node("MatMul", ["x", "v"], ["g"]), node("MatMul", ["x", "w"], ["p"]), node("Tanh", ["p"], ["t"])]
    weights = {"v": noise(33, 70) / 5, "w": noise(70, 33).T / 5}
    yield Net([*gate, node("Mul", ["g", "t"], ["y"])], {"x": noise(2, 40, 33)}, weights)
    slopes = [node("Conv", ["x", "w"], ["p"], group=20), node("PRelu", ["p", "a"], ["y"])]
    yield Net(slopes, {"x": DEEP}, {"w": noise(20, 1, 3, 3), "a": noise(20, 1, 1)})


FAMILIES = [paddings, resizes, samples, overlaps, peaks, gathers, orders, statistics, activations]
