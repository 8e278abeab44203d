"""The commands, on a usual input and on one ten times its size."""

import subprocess
import sys
from time import perf_counter

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

from loadtest.bench.rig import FOREVIEW, Rig, clean_environment, save_videos
from loadtest.scripts import generated_videos
from training.evaluation.tables import markdown

_STEPS = 100
# Linux starts a child's peak memory at its parent's, so a small process runs each command.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def measure(rig: Rig) -> str:
    def run(*arguments: object) -> tuple[float, float]:
        """The command's seconds, and its peak memory in MiB."""
        command = [sys.executable, "-c", _MEASURE, *FOREVIEW, *map(str, arguments)]
        environment = clean_environment() | {"FOREVIEW_DATA": str(rig.data)}
        ran = subprocess.run(
            command, cwd=rig.folder, env=environment, check=True, capture_output=True
        )
        seconds, peak = map(float, ran.stdout.split())
        return seconds, peak

    with rig.redis() as redis:
        _, began = rig.data, perf_counter()
        with rig.foreview(redis) as server:
            costs = {"serve, until it listens": (perf_counter() - began, server.megabytes("VmHWM"))}
    costs["--help"] = run("--help")
    for minutes in (1, 10):
        maps = np.random.default_rng(0).integers(
            256, size=(minutes * 1800, 144, 256), dtype=np.uint8
        )
        np.save(rig.folder / "maps.npy", maps)
        name = f"videos add, {minutes} min of 256×144 maps at 30 a second"
        costs[name] = run("videos", "add", "maps", "maps.npy", "--fps", 30)
    for viewers in (400, 4000):
        traces = save_videos(rig.folder / "audience.parquet", generated_videos(1, viewers))
        poses = pq.read_table(traces)
        pyarrow.csv.write_csv(poses, rig.folder / "log.csv")
        size = f"{len(poses):,} poses of {viewers:,} viewers"
        imported = f"imported-{viewers}.parquet"
        costs[f"traces import, {size} as CSV"] = run(
            "traces", "import", "log.csv", "--out", imported
        )
        costs[f"videos seed, {size}"] = run("videos", "seed", f"seeded-{viewers}", imported)
    for videos in (4, 40):
        traces = save_videos(rig.folder / f"{videos}.parquet", generated_videos(videos))
        costs[f"evaluate, {videos * 10} traces of a minute"] = run("evaluate", traces)
        (short, _), (long, peak) = (
            run("train", traces, "--steps", n, "--out", f"run-{videos}-{n}", "--device", "cpu")
            for n in (1, 1 + _STEPS)
        )
        name = f"train, one step of 512 samples from {videos * 10} traces"
        costs[name] = (long - short) / _STEPS, peak
    rows = [[name, f"{seconds:.3g}", f"{peak:,.0f}"] for name, (seconds, peak) in costs.items()]
    return markdown(["Command", "Seconds", "Peak memory, MiB"], rows)
