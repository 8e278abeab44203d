"""The two predictors of every evaluation: a model file, and a head that stays still."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from model import history
from model.arrays import Floats
from model.cubes import CubeFolder
from model.predictor import Predictor, Query
from model.saliency import Saliency
from model.sphere import tile_centres, tile_index, wrap
from model.tiling import Kind, Tiling, TilingKey, build_tiling
from training.content import cube_of
from training.protocol import DIRECTION_S, FOV_DEG, FRAMES_S, GRID, HORIZON_S, Case, Forecast

_SECONDS_W2 = np.arange(HORIZON_S)[:, None] + np.array([0.0, 1.0])
# For each second: how much narrower in pitch than in yaw to fetch, and how much pitch to keep.
_REGION_ASPECT = np.array([1.8, 2.2, 2.2, 2.7, 2.7])
_REGION_PITCH_KEPT = np.array([0.9, 0.7, 0.5, 0.5, 0.5])
_BATCH = 64


@dataclass(frozen=True)
class ModelForecaster:
    """Asks the predictor that the service asks."""

    predictor: Predictor
    audience: int = 0  # how many other viewers it may see
    cubes: CubeFolder | None = None

    def __call__(self, case: Case) -> Forecast:
        instants_W2 = np.concatenate([FRAMES_S, DIRECTION_S])[:, None].repeat(2, axis=1)
        (centre, direction), (share, _), (visible, _) = self.ask(
            case, ("center", instants_W2), ("share", _SECONDS_W2), ("visible", _SECONDS_W2)
        )
        return Forecast(centre[:, : len(FRAMES_S)], direction[:, len(FRAMES_S) :], share, visible)

    def ask(self, case: Case, *questions: tuple[Kind, Floats]) -> list[tuple[Floats, Floats]]:
        """For each kind, and [W, 2] windows counted from each moment: tiles and directions."""
        poses, owner, now_N = case.past()
        samples = self.predictor.contract.history_samples
        trajectory_NH3, _ = history.resample(poses, owner, now_N, samples)
        video = self.saliency(case)
        results = []
        for kind, windows_W2 in questions:
            windows = np.add.outer(case.second_N, windows_W2).tolist()
            queries = [
                Query(_tiling(kind), now, windows=asked, video=video)
                for now, asked in zip(now_N.tolist(), windows, strict=True)
            ]
            answers = [
                self.predictor.predict(trajectory_NH3[i : i + _BATCH], queries[i : i + _BATCH])[0]
                for i in range(0, len(queries), _BATCH)
            ]
            tiles = np.concatenate([answer.tiles_QWT for answer in answers])
            results.append((tiles, np.concatenate([answer.direction_QW2 for answer in answers])))
        return results

    def saliency(self, case: Case) -> Saliency:
        cube = cube_of(case.video, self.cubes) if self.cubes else None
        audience = case.audience_maps(self.audience) if self.audience else {}
        return Saliency(cube.content() if cube else {}, audience)


@cache
def _tiling(kind: Kind) -> Tiling:
    return build_tiling(TilingKey(kind, GRID, FOV_DEG))


def still(case: Case) -> Forecast:
    """Keeps the last pose."""
    yaw_N, pitch_N = case.last_pose()
    return follow(
        lambda ahead_s: np.broadcast_arrays(yaw_N[:, None], pitch_N[:, None], ahead_s)[:2]
    )


def follow(path: Callable[[Floats], Sequence[Floats]]) -> Forecast:
    """The forecast of a predictor that gives one path: [N, instants] yaw and pitch, for instants.

    It fetches a region around the path that is wide in yaw and drawn to the equator, as tuned on
    the training sets. Nearest tiles first would miss up to twice as much, and flatter the model.
    """
    yaw_NF, pitch_NF = path(FRAMES_S)
    centre_NFT = np.eye(GRID[0] * GRID[1], dtype=np.float32)[tile_index(yaw_NF, pitch_NF, *GRID)]
    yaw_N5, pitch_N5 = path(_SECONDS_W2.mean(axis=1))
    column_yaw, row_pitch = tile_centres(*GRID)
    across = np.abs(wrap(column_yaw - yaw_N5[..., None]))
    down = np.abs(row_pitch - (_REGION_PITCH_KEPT * pitch_N5)[..., None]) * _REGION_ASPECT[:, None]
    distance = across[..., None, :] ** 2.5 + down[..., None] ** 2.5
    rank_N5T = -distance.reshape(*yaw_N5.shape, -1)
    return Forecast(centre_NFT, np.stack(path(DIRECTION_S), axis=-1), rank_N5T)
