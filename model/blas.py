"""Getting numpy's best matrix kernels."""

import os
import re
import sys
from pathlib import Path


def use_widest_kernels() -> None:
    """OpenBLAS 0.3.31 runs AMD's Zen 5 at half speed, without AVX-512. Call before numpy loads."""
    if sys.platform == "linux":
        processor = Path("/proc/cpuinfo").read_text()
        if re.search(r"cpu family\s*: 26\b", processor) and " avx512vl " in processor:
            os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
