"""PARIMA (Chopra et al., WWW 2021): ARIMA, corrected online by where the video's objects are.

Angles are offsets from each moment's last pose, so the seam is nowhere.

N moments · P samples of the last second · F frames · O objects · X features
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.linear_model import SGDRegressor

from model.arrays import Floats
from model.formats.trace import Video
from model.sphere import wrap
from model.tiles import mixture
from training.evaluation.baselines.arima import arima
from training.evaluation.baselines.attention import attention, peaks
from training.evaluation.baselines.tracks import Tracks
from training.evaluation.forecasts import follow
from training.evaluation.protocol import FRAMES_S, Case, Forecast

_CHUNK_P = np.append(0, FRAMES_S)
_YAW_ORDER, _PITCH_ORDER = (2, 1), (3, 0)
_WARM_UP_S = 5
_PEAKS = 3
# Tuned on training videos: the regressors' largest step.
_AGGRESSION = 2e-5


@dataclass(frozen=True)
class Parima:
    """The forecaster, with the object tracks of any videos that have them."""

    tracks: Mapping[str, Tracks] = field(default_factory=dict)  # by `set/video` or `video`
    # How readily objects are heeded, as tuned on training videos.
    object_scale: float = 0.05

    def __call__(self, case: Case) -> Forecast:
        first = min(case.second_N[0], np.ceil(case.trace.t[0] + 1))
        start = int(max(first, case.second_N[0] - _WARM_UP_S))
        run = replace(case, second_N=np.arange(start, case.second_N[-1] + 1))
        yaw_NP, pitch_NP = run.recent(_CHUNK_P[::-1])
        last_N12 = np.stack(run.last_pose(), axis=-1)[:, None]
        toward_NO2 = np.nan_to_num(wrap(self._objects(run) - last_N12)) * self.object_scale
        scored_N = case.second_N - start
        yaw_NF = _axis(yaw_NP, toward_NO2[..., 0], _YAW_ORDER)[scored_N]
        pitch_NF = _axis(pitch_NP, toward_NO2[..., 1], _PITCH_ORDER)[scored_N].clip(-90, 90)
        # It predicts one chunk, so its last frame stands for all later ones.
        return follow(
            case, lambda at: [a @ mixture.blend(at, FRAMES_S).T for a in (yaw_NF, pitch_NF)]
        )

    def notes(self, videos: Sequence[Video]) -> list[str]:
        if all(map(self._tracks, videos)):
            return []
        return ["Peaks of the other viewers' attention stand in for object tracks."]

    def _tracks(self, video: Video) -> Tracks | None:
        return self.tracks.get(video.key) or self.tracks.get(video.name)

    def _objects(self, case: Case) -> Floats:
        """[N, O, 2], at the end of the chunk to come."""
        if tracks := self._tracks(case.video):
            return tracks.at(case.second_N + 1)
        return peaks(attention(case, np.arange(2.0))[:, 1], _PEAKS)


def _axis(angle_NP: Floats, toward_NO: Floats, order: tuple[int, int]) -> Floats:
    """[N, F]: one angle through each next chunk. The moments are a second apart."""
    arima_NF = arima(angle_NP, order, len(FRAMES_S))
    features_NFX = np.dstack([arima_NF, toward_NO[:, None] * FRAMES_S[:, None]])
    angle_NF: Floats = angle_NP[:, -1:] + arima_NF
    # A chunk is learned from only once it has become the next moment's past.
    error_NF = angle_NP[1:, 1:] - angle_NF[:-1]
    regressor = SGDRegressor(
        loss="epsilon_insensitive",
        penalty=None,
        learning_rate="pa1",
        eta0=_AGGRESSION,
        fit_intercept=False,
        shuffle=False,
    )
    for chunk, error_F in enumerate(error_NF):
        regressor.partial_fit(features_NFX[chunk], error_F)
        angle_NF[chunk + 1] += features_NFX[chunk + 1] @ regressor.coef_
    return angle_NF
