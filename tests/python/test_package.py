import pickle
import re

import plait


def test_only_the_promised_names_are_public():
    public = {name for name in dir(plait) if not name.startswith("_")}
    assert public == set(plait.__all__)
    assert public == {
        *("Error", "InputError", "MachineError", "devices", "missing_devices", "matmul", "Model", "load"),
        *("StatefulModel", "DeviceArray"),
        *("Graph", "Tensor", "concat", "Program", "Engine"),
        *("ConvergenceWarning", "bp", "sparse", "cluster", "report"),
        *("InferenceSession", "onnx_backend", "onnxruntime", "jit", "iterate"),
        *("ComputeSet", "VertexRef", "compile_codelets", "TileMachine"),
    }
    assert re.fullmatch(r"\d+\.\d+\.\d+", plait.__version__)


def test_devices_are_described():
    devices = {device.name: device.description for device in plait.devices()}
    assert devices["cpu"]
    assert devices["reference"]


def test_errors_cross_processes():
    for kind in (plait.InputError, plait.MachineError):
        error = pickle.loads(pickle.dumps(kind("why")))
        assert type(error) is kind
        assert isinstance(error, plait.Error)
