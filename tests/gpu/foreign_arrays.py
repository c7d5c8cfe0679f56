"""Another library's arrays on the GPU, made with CUDA's driver alone, so that they need no such library."""

import ctypes
import functools
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np


@functools.cache
def driver():
    """With the first device's context current on this thread."""
    library, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    assert library.cuInit(0) == library.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert library.cuCtxPushCurrent_v2(context) == 0
    return library


def call(name, *arguments):
    assert getattr(driver(), name)(*arguments) == 0, name


def create(name, *arguments):
    call(name, byref(handle := c_void_p()), *arguments)
    return handle


def count(name):
    """One of the stand-in's counters. A real driver has none, and gives 0."""
    if not hasattr(driver(), "stand_in_count"):
        return 0
    driver().stand_in_count.restype = c_size_t
    return driver().stand_in_count(name.encode())


class Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (("data", c_void_p), ("kind", c_int), ("ordinal", c_int))


def header_in(capsule, is_versioned=False):
    pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)
    name, offset = (b"dltensor_versioned", 32) if is_versioned else (b"dltensor", 0)
    return Header.from_address(pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name) + offset)


class Foreign:
    """It lies `offset` bytes into its allocation, and is written on its own stream, with no wait."""

    def __init__(self, values, offset=0):
        self.layout = np.array(values, order="K")
        self.start = create("cuMemAlloc_v2", c_size_t(self.layout.nbytes + offset + 1))
        self.address = self.start.value + offset
        self.stream, self.event = create("cuStreamCreate", 1), create("cuEventCreate", 0)
        self.write(values)

    def write(self, values):
        self.layout[...] = values
        self._copy(self.address, self.layout.ctypes.data)

    def read(self):
        values = np.empty_like(self.layout)
        self._copy(values.ctypes.data, self.address)
        call("cuStreamSynchronize", self.stream)
        return values

    def _copy(self, into, source):
        if self.layout.size:
            call("cuMemcpyAsync", c_void_p(into), c_void_p(source), c_size_t(self.layout.nbytes), self.stream)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream):
        call("cuEventRecord", self.event, self.stream)
        call("cuStreamWaitEvent", c_void_p(stream), self.event, 0)
        header = header_in(capsule := self.layout.__dlpack__())
        header.data, header.kind = self.address, 2
        return capsule

    def __del__(self, call=call):
        call("cuStreamSynchronize", self.stream)
        call("cuMemFree_v2", self.start)


class ReadOnly(Foreign):
    """It speaks version 1 of the protocol, which can say so."""

    def __dlpack__(self, *, stream, max_version):
        call("cuStreamSynchronize", self.stream)
        self.layout.flags.writeable = False
        header = header_in(capsule := self.layout.__dlpack__(max_version=max_version), is_versioned=True)
        header.data, header.kind = self.address, 2
        return capsule


def borrow(array):
    """Reads a dense array on the GPU, as a library that knows only DLPack would."""
    stream = create("cuStreamCreate", 1)
    header = header_in(capsule := array.__dlpack__(stream=stream.value, max_version=(1, 0)))
    assert (header.kind, header.ordinal) == array.__dlpack_device__() == (2, 0)
    values = np.empty(array.shape, array.dtype)
    del array
    if values.size:
        call(
            "cuMemcpyAsync",
            c_void_p(values.ctypes.data),
            c_void_p(header.data),
            c_size_t(values.nbytes),
            stream,
        )
    call("cuStreamSynchronize", stream)
    del capsule
    return values
