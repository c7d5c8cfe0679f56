import os
import signal

import pytest

import plait


@pytest.fixture(scope="session", autouse=True)
def _codelet_cache(tmp_path_factory):
    """Keeps the tests' codelets out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _hears_ctrl_c():
    """A shell's background job starts deaf to it, and some tests have no other end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


MISSING = {device.name: device.description for device in plait.missing_devices()}
DEMANDED = os.environ.get("PLAIT_TEST_GPUS", "").split()


@pytest.fixture(params=DEMANDED or [kind for kind in ("opencl", "cuda") if kind not in MISSING])
def gpu(request):
    """The name of a GPU device: each that is there, or each that PLAIT_TEST_GPUS demands."""
    assert request.param not in MISSING, MISSING[request.param]
    return request.param


@pytest.fixture
def cuda(gpu):
    if not gpu.startswith("cuda"):
        pytest.skip("only CUDA has this")
    return gpu


def pytest_terminal_summary(terminalreporter):
    for kind, reason in {} if DEMANDED else MISSING.items():
        terminalreporter.line(f"skipped the tests on {kind}: {reason}")
