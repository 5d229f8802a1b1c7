"""Tuning of the C allocator, for the commands that own their process."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def configure_allocator(block_bytes: int = 8 << 20, total_bytes: int = 32 << 20) -> None:
    """Makes glibc retain freed frames. By default it unmaps each, and the next one page-faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, block_bytes)
        mallopt(_M_TRIM_THRESHOLD, total_bytes)
        # With an arena for each of gRPC's threads, each would retain its own peak usage.
        mallopt(_M_ARENA_MAX, 1)
