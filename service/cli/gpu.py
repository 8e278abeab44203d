"""`foreview check-gpu`."""

import timeit
from pathlib import Path
from typing import TYPE_CHECKING

import click

from model.errors import ForeviewError
from service.cli import options
from service.ingest.terminal import printable

if TYPE_CHECKING:
    from model.arrays import Floats
    from model.runner import Runner

# In degrees for angles. Rounding alone gives far less, and a player would notice only far more.
_TOLERANCE = 0.02
_TIMED_S = 0.25


@click.command("check-gpu")
@click.argument("file", type=options.MODEL_FILE, default="shipped")
def check_gpu(file: Path) -> None:
    """Check CUDA's answers against the CPU's, and time both.

    FILE is a model file, or by default the shipped model. The exit status is 1 if CUDA does not
    start or answers differently.
    """
    import numpy as np

    from model.padding import SIZES
    from model.runner import Runner
    from model.runtime import cuda_session, operators_on_cpu

    cpu, cuda = Runner(file, "cpu"), Runner(file, "cuda")
    left = ", ".join(sorted(operators_on_cpu(cuda_session(file.read_bytes()))))
    click.echo(printable(f"Model {cpu.name}. Operators that stay on the CPU: {left or 'none'}"))
    click.echo("Batch  One CPU core, ms  CUDA, ms  Speed-up  Largest difference")
    differences = []
    # Each padded size, and one batch that does not fill its size.
    for batch in sorted({*SIZES, SIZES[1] + 1}):
        inputs = cpu.info.contract.probe_inputs(batch)
        outputs = zip(cpu.run(inputs), cuda.run(inputs), strict=True)
        differences.append(np.max([np.abs(ours - theirs).max() for ours, theirs in outputs]))
        cpu_ms, cuda_ms = _median_ms(cpu, inputs), _median_ms(cuda, inputs)
        click.echo(
            f"{batch:5}{cpu_ms:18.3f}{cuda_ms:10.3f}{cpu_ms / cuda_ms:9.2f}x{differences[-1]:20.5f}"
        )
    if not np.max(differences) <= _TOLERANCE:
        raise ForeviewError(f"CUDA's answers differ from the CPU's by more than {_TOLERANCE}")
    click.echo("CUDA answers as the CPU does.")


def _median_ms(runner: "Runner", inputs: "tuple[Floats, ...]") -> float:
    """A batch's time as the service sees it, with the copies to and from the GPU."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < _TIMED_S:
        times.append(timeit.timeit(lambda: runner.run(inputs), number=1))
    return 1000 * sorted(times)[len(times) // 2]
