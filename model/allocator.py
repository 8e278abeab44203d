"""Keeping freed memory for the next batch."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory(megabytes: int) -> None:
    """glibc hands a batch's arrays back to the kernel, and then pays a page fault for each 4 KB."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, megabytes * 2**20)
        mallopt(_M_MMAP_THRESHOLD, min(megabytes // 2, 32) * 2**20)
