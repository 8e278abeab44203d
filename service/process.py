"""Tuning for a busy Python process: its matrix kernels, allocator, threads and open files."""

import ctypes
import os
import platform
import re
import sys
import threading
from contextlib import suppress
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_BACKGROUND_NICENESS = 7


def use_widest_kernels() -> None:
    """OpenBLAS 0.3.31 runs AMD's Zen 5 at half speed, without AVX-512. Call before numpy loads."""
    if sys.platform == "linux":
        processor = Path("/proc/cpuinfo").read_text()
        if re.search(r"cpu family\s*: 26\b", processor) and " avx512vl " in processor:
            os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")


def reuse_freed_memory(megabytes: int) -> None:
    """glibc hands a batch's arrays back to the kernel, and then pays a page fault for each 4 KB."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, megabytes * 2**20)
        mallopt(_M_MMAP_THRESHOLD, min(megabytes // 2, 32) * 2**20)


def give_way() -> None:
    """Has this thread yield the core to the main one, which would else wait out its time slices.

    Only a little, since a thread that is starved while it holds the GIL stops all others.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # a sandbox may forbid it
            niceness = os.getpriority(os.PRIO_PROCESS, os.getpid()) + _BACKGROUND_NICENESS
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), niceness)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def allow_many_sockets() -> None:
    """The usual allowance of open files is 1,024, and a process may raise its own."""
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
