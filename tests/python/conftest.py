import tracemalloc

import pytest


class DLPackOnly:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.fixture
def dlpack_only():
    """Wraps an array so that it is nothing but a DLPack producer."""
    return DLPackOnly


@pytest.fixture
def numpy_bytes():
    """The most memory that Python and NumPy hold during a call. Plait's own is not counted."""

    def measure(work):
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
