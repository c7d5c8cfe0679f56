import pickle
import re
import subprocess
import sys

import plait


def test_only_the_promised_names_are_public():
    public = {name for name in dir(plait) if not name.startswith("_")}
    assert public == set(plait.__all__)
    assert public == {
        *("Error", "InputError", "MachineError", "devices", "missing_devices", "matmul", "Model", "load"),
        *("Graph", "Tensor", "concat", "Program", "Engine"),
        *("ConvergenceWarning", "bp", "sparse", "cluster"),
        *("InferenceSession", "onnx_backend"),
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


def test_exit_is_clean_while_a_daemon_thread_computes():
    script = """
import threading, numpy, plait
a = numpy.ones((64, 64), "f")
started = threading.Event()
def work():
    while True:
        plait.matmul(a, a)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
