"""The shipped model's time a prediction on one core, beside the full-size `paper` preset's."""

from statistics import median
from time import perf_counter

from loadtest.bench.rig import Rig
from model.features.audience import CELLS
from model.runner import Runner
from training.evaluation.tables import markdown
from training.fit.checkpoint import Checkpoint
from training.fit.config import read_config
from training.fit.export import export


def measure(rig: Rig) -> str:
    # Weights do not change how long a network takes, so these are untrained.
    config = read_config("paper")
    weights, flat = config.network.build().state_dict(), [1 / CELLS] * CELLS
    export(
        Checkpoint(config, {}, 0, flat, 0, {}, [], 0, 0, weights),
        rig.folder / "paper.onnx",
        "paper",
    )
    shipped, paper = Runner(device="cpu"), Runner(rig.folder / "paper.onnx", "cpu")

    asked = [(paper, 1), (paper, 4), (shipped, 1), (shipped, 32), (shipped, 128)]
    rounds = [[_time(*each, rig.seconds / 3) for each in asked] for _ in range(rig.rounds)]
    seconds = [median(times) for times in zip(*rounds, strict=True)]
    rows = [
        [runner.info.preset, str(batch), f"{each * 1e6:,.1f}", f"1/{min(seconds[:2]) / each:,.0f}"]
        for (runner, batch), each in zip(asked, seconds, strict=True)
    ]
    return markdown(["Preset", "Batch", "µs a prediction", "Against the paper's best"], rows)


def _time(runner: Runner, batch: int, seconds: float) -> float:
    inputs, runs = runner.info.contract.probe_inputs(batch), 0
    runner.run(inputs)
    began = perf_counter()
    while (elapsed := perf_counter() - began) < seconds:
        runner.run(inputs)
        runs += 1
    return elapsed / runs / batch
