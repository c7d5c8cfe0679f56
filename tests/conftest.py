import os

import pytest

import plait


@pytest.fixture(scope="session", autouse=True)
def _codelet_cache(tmp_path_factory):
    """Keeps the tests' codelets out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=os.environ.get("PLAIT_TEST_GPUS", "opencl cuda").split())
def gpu(request):
    """The name of a GPU device. PLAIT_TEST_GPUS lists those that must be there."""
    missing = {device.name: device.description for device in plait.missing_devices()}
    if request.param in missing:
        stop = pytest.fail if "PLAIT_TEST_GPUS" in os.environ else pytest.skip
        stop(f"{request.param}: {missing[request.param]}")
    return request.param
