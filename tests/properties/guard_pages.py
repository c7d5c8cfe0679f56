import ctypes
import mmap

import numpy as np

PROT_NONE = 0


def guarded(values, at_end=True):
    """A copy that ends, or starts, at a page that cannot be touched."""
    values = np.asarray(values)
    usable = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + 2 * mmap.PAGESIZE), np.uint8)
    for guard in (pages, pages[-mmap.PAGESIZE :]):
        start, size = ctypes.c_void_p(guard.ctypes.data), ctypes.c_size_t(mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(start, size, PROT_NONE) == 0
    offset = mmap.PAGESIZE + (usable - values.nbytes if at_end else 0)
    copy = np.ndarray(values.shape, values.dtype, pages, offset)
    copy[...] = values
    return copy
