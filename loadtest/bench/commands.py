"""The commands, on a usual input and on one ten times its size."""

import subprocess
from time import perf_counter

import numpy as np

from loadtest.bench.rig import FOREVIEW, Rig, clean_environment, save_videos
from loadtest.scripts import generated_videos
from training.evaluation.tables import markdown

_STEPS = 100


def measure(rig: Rig) -> str:
    def seconds(*arguments: object) -> float:
        began, environment = perf_counter(), clean_environment() | {"FOREVIEW_DATA": str(rig.data)}
        command = [*FOREVIEW, *map(str, arguments)]
        subprocess.run(command, cwd=rig.folder, env=environment, check=True, capture_output=True)
        return perf_counter() - began

    with rig.redis() as redis:
        _, began = rig.data, perf_counter()
        with rig.foreview(redis):
            times = {"serve, until it listens": perf_counter() - began}
    times["--help"] = seconds("--help")
    for minutes in (1, 10):
        maps = np.random.default_rng(0).integers(
            256, size=(minutes * 1800, 144, 256), dtype=np.uint8
        )
        np.save(rig.folder / "maps.npy", maps)
        name = f"videos add, {minutes} min of 256×144 maps at 30 a second"
        times[name] = seconds("videos", "add", "maps", "maps.npy", "--fps", 30)
    for videos in (4, 40):
        traces = save_videos(rig.folder / f"{videos}.parquet", generated_videos(videos))
        times[f"evaluate, {videos * 10} traces of a minute"] = seconds("evaluate", traces)
        short, long = (
            seconds(
                "train",
                traces,
                "--steps",
                steps,
                "--out",
                f"run-{videos}-{steps}",
                "--device",
                "cpu",
            )
            for steps in (1, 1 + _STEPS)
        )
        times[f"train, one step of 512 samples from {videos * 10} traces"] = (long - short) / _STEPS
    return markdown(["Command", "Seconds"], [[name, f"{s:.3g}"] for name, s in times.items()])
