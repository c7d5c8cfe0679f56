"""Small Caffe nets, and OpenCV's answers for them."""

import struct
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from onnx_models import assert_match, noise

import plait


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf's encoding of (number, value) pairs."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, float):
            encoded += varint(number << 3 | 5) + struct.pack("<f", value)
        elif isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            payload = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(payload)) + payload
    return encoded


def blob_shape(shape):
    return message((1, b"".join(map(varint, shape))))


def blob(values):
    if isinstance(values, bytes):
        return values
    values = np.asarray(values, np.float32)
    return message((7, blob_shape(values.shape)), (5, values.tobytes()))


def caffemodel(weights):
    """From (name, blobs) pairs."""
    return message(*[(100, message((1, name), *[(7, blob(b)) for b in blobs])) for name, blobs in weights])


@dataclass
class Layer:
    """`bottoms` and `tops` are names with spaces between. It is named after its first top."""

    type: str
    fields: str = ""
    blobs: tuple | list = ()
    bottoms: str = "x"
    tops: str = "y"

    @property
    def name(self):
        return (self.tops or self.type).split()[0]

    def __str__(self):
        wires = [f'bottom: "{b}"' for b in self.bottoms.split()] + [f'top: "{t}"' for t in self.tops.split()]
        return f'layer {{ name: "{self.name}" type: "{self.type}" {" ".join(wires)} {self.fields} }}'


class Net:
    """Inputs are declared as their examples are, a line each. A line for each layer follows."""

    def __init__(self, *layers, **inputs):
        self.layers, self.inputs = layers, inputs

    def __str__(self):
        shapes = {name: " ".join(f"dim: {n}" for n in x.shape) for name, x in self.inputs.items()}
        lines = [f'input: "{name}" input_shape {{ {shape} }}' for name, shape in shapes.items()]
        return "\n".join([*lines, *map(str, self.layers)])

    def save(self, folder):
        weights = [(each.name, each.blobs) for each in self.layers if isinstance(each, Layer) and each.blobs]
        return save(folder, str(self), caffemodel(weights) if weights else None)

    def load(self, folder, **options):
        return plait.load(*self.save(folder), **options)

    def run(self, folder, **options):
        return self.load(folder, **options).run(self.inputs)


def save(folder: Path, net, weights=None):
    files = []
    for name, content in [("net.prototxt", net), ("net.caffemodel", weights)]:
        if content is not None:
            files.append(folder / name)
            files[-1].unlink(missing_ok=True)  # an earlier model may still have it mapped
            files[-1].write_bytes(content.encode() if isinstance(content, str) else content)
    return files


def opencv(files, inputs, layers):
    """The tops of the named layers."""
    cv2.setNumThreads(1)
    net = cv2.dnn.readNetFromCaffe(*map(str, files))
    net.enableWinograd(False)
    for name, value in inputs.items():
        net.setInput(value, name)
    return [top for tops in net.forwardAndRetrieve(layers) for top in tops]


X = noise(2, 4, 7, 9)


def one(kind, block="", fields="", *blobs, tops="y", **inputs):
    inputs = inputs or {"x": X}
    fields = f"{block}_param {{ {fields} }}" if block else ""
    return Net(Layer(kind, fields, blobs, " ".join(inputs), tops), **inputs)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def check(net, expected, folder, **options):
    expected = expected if isinstance(expected, list) else [expected]
    assert_match(net.run(folder, **options), [np.asarray(y, np.float32) for y in expected])
