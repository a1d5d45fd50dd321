"""Process-wide settings, which a command may change but a library must not."""

import ctypes
import gc
import os
import sys
from contextlib import suppress

# From glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure_process() -> None:
    """Call this before NumPy and Polars are imported."""
    # Our matrices are small, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects and no garbage.
    gc.set_threshold(200_000)
    # Batches allocate and free the same arrays again and again. Retaining that memory avoids page faults.
    if sys.platform == "linux":
        # Without a background thread, Polars' allocator releases memory only during a later allocation.
        os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:true,dirty_decay_ms:700,muzzy_decay_ms:0")
        with suppress(AttributeError):
            ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
            ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
