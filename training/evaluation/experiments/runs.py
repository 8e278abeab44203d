"""Training an experiment's runs, and scoring them. A run that is already trained is read back.

N moments · F frames of the longest window · W windows
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from model.formats.trace import Video
from model.predictor import Predictor
from model.runner import Runner
from model.sphere import tile_index
from service.storage.cubes import Cubes
from training.data.split import split
from training.evaluation.evaluate import evaluate
from training.evaluation.experiments.plan import Run
from training.evaluation.forecasts import ModelForecaster, still
from training.evaluation.intervals import interval, resample
from training.evaluation.protocol import GRID, MAX_AUDIENCE, TEST_CLIPS, Case, Forecaster, cases
from training.evaluation.tables import Report
from training.evaluation.totals import Totals, add, figures
from training.fit.checkpoint import Checkpoint
from training.fit.config import Config
from training.fit.export import export
from training.fit.processes import Process
from training.fit.train import Trainer

STILL = "still"


class Trained(NamedTuple):
    """A finished run, ready to be scored."""

    state: Checkpoint
    forecaster: ModelForecaster


@dataclass(frozen=True)
class Laboratory:
    """The data that all runs share, and the folder that keeps them."""

    videos: Sequence[Video]
    cubes: Cubes
    process: Process
    folder: Path
    every: int

    def train(self, run: Run) -> Trained:
        identity = [run.config.model_dump_json(), [(v.key, len(v.traces)) for v in self.videos]]
        folder = self.folder / hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        if not (model := folder / "model.onnx").exists():
            state = Trainer(self.videos, self.cubes, run.config, self.process).run(folder)
            export(state, model, "experiment")
        predictor = Predictor(Runner(model, "cpu" if self.process.device.type == "cpu" else "auto"))
        audience = 0 if "audience" in run.withheld else MAX_AUDIENCE
        cubes = None if "content" in run.withheld else self.cubes
        return Trained(Checkpoint.load(folder), ModelForecaster(predictor, audience, cubes))

    def score(self, runs: Mapping[str, Trained]) -> Report:
        """Still and each run. The first run is compared with still, and the others with it."""
        first, *others = runs
        rows: dict[str, Forecaster] = {name: run.forecaster for name, run in runs.items()}
        pairs = [(first, STILL), *((name, first) for name in others)]
        return evaluate(self._cases(runs[first].state.config), {STILL: still} | rows, pairs)

    def score_windows(self, run: Trained, windows_s: Sequence[int]) -> dict[str, dict[str, Any]]:
        """By set: for each window, the accuracy, still's, and the gain over still's."""
        by_viewer: dict[str, dict[str, Totals]] = defaultdict(lambda: defaultdict(dict))
        for case in self._cases(run.state.config):
            own, viewer = by_viewer[case.video.set], case.trace.viewer
            own[viewer] = add([own[viewer], _window_totals(run.forecaster, case, windows_s)])
        return {
            name: figures(add(own.values()))
            | {"intervals": {m: interval(v) for m, v in resample(list(own.values())).items()}}
            for name, own in by_viewer.items()
        }

    def _cases(self, config: Config) -> list[Case]:
        parts = split(self.videos, config)
        published = [video for video in self.videos if video.set in TEST_CLIPS]
        if published and not parts.viewers:
            asked = list(cases(published))
        else:
            asked = list(cases(parts.validation, clips=False))
        # Each trace starts elsewhere, so that together they cover every moment.
        return [
            replace(case, second_N=seconds)
            for index, case in enumerate(asked)
            if not parts.viewers or case.trace.viewer in parts.viewers
            if len(seconds := case.second_N[index % self.every :: self.every])
        ]


def _window_totals(forecaster: ModelForecaster, case: Case, windows_s: Sequence[int]) -> Totals:
    frames_F = np.arange(1, 30 * max(windows_s) + 1) / 30
    ((centre_NFT, _),) = forecaster.ask(case, ("center", frames_F[:, None].repeat(2, axis=1)))
    true_NF = tile_index(*case.truth(frames_F), *GRID)
    guesses = centre_NFT.argmax(axis=-1), tile_index(*case.last_pose(), *GRID)[:, None]
    model_W, still_W = (
        np.array([(guess == true_NF)[:, : 30 * length].mean(axis=1).sum() for length in windows_s])
        for guess in guesses
    )
    count = np.array(len(case.second_N))
    return {"predictions": count, "accuracy": model_W, STILL: still_W, "gain": model_W - still_W}
