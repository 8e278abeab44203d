"""Training and scoring one run. What is already done is read back, not done again.

N moments · F frames of the prediction window
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from model.arrays import Floats
from model.cmmst.paper import Paper
from model.formats.atomic import atomic_write
from model.formats.trace import Video
from model.predictor import Predictor
from model.runner import Runner
from model.sphere import tile_index
from service.storage.cubes import Cubes
from training.data.split import split
from training.evaluation.correlation import viewer_correlation
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.grid import manhattan
from training.evaluation.protocol import GRID, MAX_AUDIENCE, Case, cases
from training.fit.config import Config
from training.fit.export import export
from training.fit.processes import Process
from training.fit.train import Trainer

_SETS = ("wu2017", "corbillon2017")


class Score(BaseModel):
    """Over every frame of the window, for the model and then for still."""

    predictions: int
    accuracy: tuple[float, float]
    manhattan: tuple[float, float]
    correlation: float | None


class Result(BaseModel):
    steps: int
    samples: int
    parameters: int
    sets: dict[str, Score]
    videos: dict[str, Score]


@dataclass(frozen=True)
class Laboratory:
    videos: Sequence[Video]
    cubes: Cubes
    process: Process
    folder: Path
    every: int

    def result(self, config: Config) -> Result:
        identity = [config.model_dump_json(), [(v.key, len(v.traces)) for v in self.videos]]
        run = self.folder / hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        saved = run / f"result-{self.every}.json"
        if not saved.exists():
            result = self._run(config, run)
            with atomic_write(saved) as file:
                file.write(result.model_dump_json().encode())
        return Result.model_validate_json(saved.read_bytes())

    def _run(self, config: Config, run: Path) -> Result:
        state = Trainer(self.videos, self.cubes, config, self.process).run(run)
        export(state, run / "model.onnx", "experiment")
        runner = Runner(run / "model.onnx", "cpu" if self.process.device.type == "cpu" else "auto")
        forecaster = ModelForecaster(Predictor(runner), MAX_AUDIENCE)
        window_s = config.network.window_s if isinstance(config.network, Paper) else 1

        rows: dict[tuple[str, str], list[Floats]] = defaultdict(list)
        asked: dict[tuple[str, str], list[Case]] = defaultdict(list)
        for index, case in enumerate(self._cases(config)):
            key = case.video.set, case.video.name
            asked[key].append(case)
            # Each trace starts elsewhere, so that together they cover every moment.
            if len(seconds := case.second_N[index % self.every :: self.every]):
                rows[key].append(_errors(forecaster, replace(case, second_N=seconds), window_s))
        return Result(
            steps=state.step,
            samples=state.step * config.batch_size,
            parameters=sum(weight.numel() for weight in state.best_weights.values()),
            sets={
                name: _score([row for key in rows if key[0] == name for row in rows[key]], None)
                for name in dict.fromkeys(set_name for set_name, _ in rows)
            },
            videos={
                "/".join(key): _score(rows[key], viewer_correlation(asked[key])) for key in rows
            },
        )

    def _cases(self, config: Config) -> list[Case]:
        parts = split(self.videos, config)
        if parts.viewers:
            return [
                c for c in cases(parts.validation, clips=False) if c.trace.viewer in parts.viewers
            ]
        published = [video for video in self.videos if video.set in _SETS]
        return list(cases(published) if published else cases(parts.validation, clips=False))


def _errors(forecaster: ModelForecaster, case: Case, window_s: int) -> Floats:
    """[N, F, (model, still)]: how many tiles each is from the true one."""
    frames_F = np.arange(1, 30 * window_s + 1) / 30
    ((centre_NFT, _),) = forecaster.ask(case, ("center", frames_F[:, None].repeat(2, axis=1)))
    true_NF = tile_index(*case.truth(frames_F), *GRID)
    guesses = centre_NFT.argmax(axis=-1), tile_index(*case.last_pose(), *GRID)[:, None]
    return np.stack([manhattan(guess, true_NF) for guess in guesses], axis=-1).astype(float)


def _score(errors: list[Floats], correlation: float | None) -> Score:
    error_NF2 = np.concatenate(errors)
    return Score(
        predictions=len(error_NF2),
        accuracy=(error_NF2 == 0).mean(axis=(0, 1)).tolist(),
        manhattan=error_NF2.mean(axis=(0, 1)).tolist(),
        correlation=correlation,
    )
