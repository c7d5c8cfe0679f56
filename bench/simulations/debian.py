"""Loads the system's numerical libraries, on an OpenBLAS that uses the processor's widest kernels."""

import ctypes
import ctypes.util
import functools
import os
from pathlib import Path
from unittest import mock

_AVX_512 = {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}


@functools.cache
def library(name: str) -> ctypes.CDLL:
    """By its path, or its name for the linker."""
    # Debian 12's OpenBLAS is older than some processors with AVX-512, and would give them AVX2 or less.
    has_avx_512 = _AVX_512.issubset(Path("/proc/cpuinfo").read_text().split())
    path = name if Path(name).is_absolute() else ctypes.util.find_library(name)
    if path is None:
        raise OSError(f"there is no lib{name}")
    with mock.patch.dict(os.environ, {"OPENBLAS_CORETYPE": "SkylakeX"} if has_avx_512 else {}):
        return ctypes.CDLL(path)


def blas(name: str) -> str:
    """What that library runs on. The reference BLAS would make it no fair peer."""
    try:
        configuration, core = library(name).openblas_get_config, library(name).openblas_get_corename
    except AttributeError:
        raise OSError(f"{name} does not run on OpenBLAS") from None
    configuration.restype = core.restype = ctypes.c_char_p
    return f"OpenBLAS {configuration().split()[1].decode()} ({core().decode()} kernels)"


def suitesparse_version(name: str) -> str:
    numbers = (ctypes.c_int * 3)()
    library(name).SuiteSparse_version(numbers)
    return f"of SuiteSparse {'.'.join(map(str, numbers))}"
