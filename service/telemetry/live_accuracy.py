"""Live accuracy: a sample of predictions, scored against the poses that arrive later."""

import time
from dataclasses import dataclass

import numpy as np

from model.arrays import Floats
from model.features.audience import COLUMNS, ROWS
from model.features.history import HISTORY_S
from model.sphere import degrees_between, tile_index, unit_vectors
from model.tiles import mixture
from service.inference.pipeline import Answered
from service.saliency import DEMO_VIDEOS
from service.telemetry import metrics

_SAMPLE_EVERY_S = 0.1
# A session that has not come back by now has left, or gone to another replica.
_PATIENCE_S = 15.0


@dataclass(slots=True)
class _Prediction:
    """A sampled prediction that waits for its session's later poses."""

    role: str
    made_at: float  # on the player's clock
    expires: float
    # For each horizon that is still to be scored: the model's yaw and pitch, and still's.
    guesses: list[tuple[int, Floats]]


class Scorer:
    """Watches batches, and feeds the live accuracy metrics."""

    def __init__(self) -> None:
        self._waiting: dict[str, _Prediction] = {}
        # Each model is sampled as often as the other, however few sessions it has.
        self._next_sample = dict.fromkeys(metrics.ROLES, 0.0)
        self._rng = np.random.default_rng()

    def observe(self, batch: Answered) -> None:
        for row, job in enumerate(batch.jobs):
            if job.session in self._waiting:
                self._score(batch, row)
        if (now := time.monotonic()) >= self._next_sample[batch.role]:
            self._next_sample[batch.role] = now + _SAMPLE_EVERY_S
            self._waiting = {s: p for s, p in self._waiting.items() if p.expires > now}
            self._sample(batch, int(self._rng.integers(len(batch.jobs))), now)

    def _sample(self, batch: Answered, row: int, now: float) -> None:
        session = batch.jobs[row].session
        if session in self._waiting or batch.jobs[row].post.video in DEMO_VIDEOS:
            return
        horizons = [h for h in metrics.HORIZONS_S if h <= batch.future_F[-1]]
        blend = mixture.blend(np.array(horizons), np.array(batch.future_F))
        still = batch.trajectory_BH3[row, -1, :2]
        guesses = [np.array([model, still]) for model in blend @ batch.direction_BF2[row]]
        self._waiting[session] = _Prediction(
            batch.role,
            float(batch.new.now_B[row]),
            now + _PATIENCE_S,
            list(zip(horizons, guesses, strict=True)),
        )

    def _score(self, batch: Answered, row: int) -> None:
        session = batch.jobs[row].session
        prediction = self._waiting[session]
        elapsed_s = batch.new.now_B[row] - prediction.made_at
        while prediction.guesses and elapsed_s >= prediction.guesses[0][0]:
            horizon_s, guess_22 = prediction.guesses.pop(0)
            if (ago_s := elapsed_s - horizon_s) <= batch.history_s[row]:
                path_H3 = batch.trajectory_BH3[row]
                truth = mixture.blend(-ago_s, np.linspace(-HISTORY_S, 0, len(path_H3))) @ path_H3
                _record(prediction.role, horizon_s, np.array([*guess_22, truth[:2]]))
        if not prediction.guesses:
            del self._waiting[session]


def _record(role: str, horizon_s: int, directions_32: Floats) -> None:
    """The rows are the model's direction, still's, and the true one."""
    yaw, pitch = directions_32.T
    vectors, tiles = unit_vectors(yaw, pitch), tile_index(yaw, pitch, COLUMNS, ROWS)
    for predictor, error, tile in zip(
        metrics.PREDICTORS, degrees_between(vectors[:2], vectors[2]), tiles[:2], strict=True
    ):
        metrics.LIVE_ERROR[predictor, horizon_s, role].observe(float(error))
        metrics.LIVE_HITS[predictor, horizon_s, role].inc(int(tile == tiles[2]))
