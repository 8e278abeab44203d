"""The two predictors of every evaluation: a model file, and a head that stays still.

N moments · H history samples · W windows · F frames · T tiles
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from model.arrays import Floats
from model.features import history
from model.features.saliency import Saliency
from model.formats.trace import Video
from model.predictor import Answers, Predictor, Query
from model.sphere import tile_centres, tile_index, wrap
from model.tiles.tiling import Kind, Tiling, TilingKey, build_tiling
from service.storage.cubes import Cubes
from training.data.content import cube_of
from training.evaluation.protocol import (
    DIRECTION_S,
    FAR_S,
    FOV_DEG,
    FRAMES_S,
    GRID,
    NEAR_S,
    Case,
    Forecast,
)

WINDOWS_S = np.concatenate([NEAR_S, FAR_S])
# For each window: how much narrower in pitch than in yaw to fetch, and how much pitch to keep.
_REGION_ASPECT_W = np.array([1.8, 2.2, 2.2, 2.7, 2.7, 3.3, 3.3])
_REGION_PITCH_KEPT_W = np.array([0.9, 0.7, 0.5, 0.5, 0.5, 0.1, 0.1])
_BATCH = 64


@dataclass(frozen=True)
class ModelForecaster:
    """Asks the predictor that the service asks."""

    predictor: Predictor
    audience: int = 0  # how many other viewers it may see
    cubes: Cubes | None = None

    def __call__(self, case: Case) -> Forecast:
        instants_W2 = np.concatenate([FRAMES_S, DIRECTION_S])[:, None].repeat(2, axis=1)
        kinds: tuple[Kind, ...] = ("share", "visible")
        starts = (NEAR_S, FAR_S) if case.far else (NEAR_S,)
        screens = [(kind, start_W[:, None] + (0, 1)) for start_W in starts for kind in kinds]
        (centre, direction), *answers = self.ask(case, ("center", instants_W2), *screens)
        frames = len(FRAMES_S)
        return Forecast(centre[:, :frames], direction[:, frames:], *(tiles for tiles, _ in answers))

    def ask(self, case: Case, *questions: tuple[Kind, Floats]) -> list[tuple[Floats, Floats]]:
        """For each kind, and [W, 2] windows counted from each moment: tiles and directions."""
        predictor, video = self.predictor, self.saliency(case)
        poses, owner, now_N = case.past()
        trajectory_NH3, _ = history.resample(
            poses, history.starts(owner, len(now_N)), now_N, predictor.contract.history_samples
        )
        answers: list[list[Answers]] = [[] for _ in questions]
        for batch in (slice(first, first + _BATCH) for first in range(0, len(now_N), _BATCH)):
            moments = list(zip(now_N[batch].tolist(), case.second_N[batch].tolist(), strict=True))
            asked = [
                [
                    Query(
                        tiling(kind, case.grid, case.fov_deg),
                        now,
                        1,
                        (second + windows_W2).tolist(),
                        video,
                    )
                    for now, second in moments
                ]
                for kind, windows_W2 in questions
            ]
            # The network never sees the question, so one run answers them all.
            videos = predictor.saliency_inputs(asked[0])
            outputs = predictor.run(trajectory_NH3[batch], case.memory_NDX[batch], videos)
            for queries, parts in zip(asked, answers, strict=True):
                parts += predictor.answers(queries, videos, outputs)
        return [
            (
                np.concatenate([part.tiles_QWT for part in parts]),
                np.concatenate([part.direction_QW2 for part in parts]),
            )
            for parts in answers
        ]

    def saliency(self, case: Case) -> Saliency:
        cube = cube_of(case.video, self.cubes) if self.cubes else None
        audience = case.audience_maps(self.audience) if self.audience else {}
        return Saliency(cube.content() if cube else {}, audience)

    def notes(self, videos: Sequence[Video]) -> list[str]:
        notes = []
        data: Any = self.predictor.runner.info.training.get("data") or {}
        for part in ("training", "validation", "inherited"):
            keys = data.get(part, {}).get("videos", ())
            if known := [video.name for video in videos if video.key in keys]:
                notes.append(f"The model's {part} data held {_some(known, len(videos))}.")
        if notes and "viewers" in data.get("validation", {}):
            notes.append("Its run held out viewers, not videos: --held-out scores only those.")
        if self.cubes and (bare := [v.name for v in videos if not cube_of(v, self.cubes)]):
            notes.append(f"There is no content cube for {_some(bare, len(videos))}.")
        return notes


def _some(names: Sequence[str], among: int) -> str:
    listed = ", ".join([*names[:5], "…"] if len(names) > 5 else names)
    return f"{len(names)} of the {among} videos scored: {listed}"


@cache
def tiling(kind: Kind, grid: tuple[int, int] = GRID, fov_deg: tuple[int, int] = FOV_DEG) -> Tiling:
    return build_tiling(TilingKey(kind, grid, fov_deg))


def still(case: Case) -> Forecast:
    """Keeps the last pose."""
    yaw_N, pitch_N = case.last_pose()
    return follow(
        case, lambda ahead_s: np.broadcast_arrays(yaw_N[:, None], pitch_N[:, None], ahead_s)[:2]
    )


def follow(case: Case, path: Callable[[Floats], Sequence[Floats]]) -> Forecast:
    """The forecast of a predictor that gives one path: [N, instants] yaw and pitch, for instants.

    It fetches a region around the path that is wide in yaw and drawn to the equator, as tuned on
    the training sets. Nearest tiles first would miss up to twice as much, and flatter the model.
    """
    yaw_NF, pitch_NF = path(FRAMES_S)
    tile_NF = tile_index(yaw_NF, pitch_NF, *case.grid)
    centre_NFT = np.eye(math.prod(case.grid), dtype=np.float32)[tile_NF]
    region_NWT = _region(case.grid, *path(WINDOWS_S + 0.5))
    rank_N5T, far_rank_N2T = np.split(region_NWT, [len(NEAR_S)], axis=1)
    return Forecast(centre_NFT, np.stack(path(DIRECTION_S), axis=-1), rank_N5T, None, far_rank_N2T)


def _region(grid: tuple[int, int], yaw_NW: Floats, pitch_NW: Floats) -> Floats:
    """[N, W, T]: tiles ranked by their distance from a rounded box's middle."""
    column_yaw, row_pitch = tile_centres(*grid)
    across = np.abs(wrap(column_yaw - yaw_NW[..., None]))
    down = (
        np.abs(row_pitch - (_REGION_PITCH_KEPT_W * pitch_NW)[..., None]) * _REGION_ASPECT_W[:, None]
    )
    distance: Floats = across[..., None, :] ** 2.5 + down[..., None] ** 2.5
    return -distance.reshape(*yaw_NW.shape, -1)
