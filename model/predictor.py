"""The one predictor: a batch of trajectories in, tile probabilities out.

B queries · Q of them that are asked alike · W windows · S instants sampled in a window
T saliency instants · F future instants that the network gives · K components · C map cells
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from model import mixture, saliency
from model.arrays import Bools, Floats
from model.audience import CELLS, COLUMNS, ROWS
from model.contract import model_inputs
from model.runner import Runner
from model.sphere import tile_centres, unit_vectors, vector_angles, wrap
from model.tiling import Tiling

# Five windows of a second, from the query's position.
DEFAULT_WINDOWS_W2 = np.arange(5.0)[:, None] + (0, 1)
# Past the network's horizon, its last answer widens, and gives way to the prior at this pace.
_FADE_S = 12.0
_FAR_S = 3600.0

_YAW, _PITCH = tile_centres(COLUMNS, ROWS)
_CELL_VECTORS_C3 = unit_vectors(_YAW, _PITCH[:, None]).reshape(CELLS, 3)


@dataclass(slots=True)
class Query:
    tiling: Tiling
    position: float = 0.0
    rate: float = 1.0
    windows: Sequence[tuple[float, float]] | None = None  # in media time
    video: saliency.Saliency = field(default_factory=saliency.Saliency)
    # The looks that this viewer has added to the audience: a spot for each second.
    own_looks: Mapping[int, int] = field(default_factory=dict)
    # A second tiling to answer on, as a quality plan needs the tiles' shares whatever is asked.
    plan_tiling: Tiling | None = None


class Features(NamedTuple):
    inputs: tuple[Floats, ...]
    maps: saliency.Maps
    position_B: Floats
    rate_B: Floats


class Answers(NamedTuple):
    """For the queries of a batch that share a tiling and a number of windows."""

    queries: list[int]
    tiling: Tiling
    windows_QW2: Floats
    tiles_QWT: Floats
    direction_QW2: Floats
    used_Q2: Bools  # content, audience
    plan_tiles_QWT: Floats | None


class _Forecast(NamedTuple):
    """What the network and the maps say of each query, before any window is asked for."""

    position_Q: Floats
    rate_Q: Floats
    mixture_QF5K: Floats
    direction_QF2: Floats
    prior_QTC: Floats
    last_audience_QC: Floats
    last_crowd_Q2: Floats
    used_Q2: Bools


class Predictor:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.contract = runner.info.contract
        self._saliency_T = np.array(self.contract.saliency_instants_s)
        self._future_F = np.array(self.contract.future_instants_s)
        self._general_C = np.array(runner.info.general_prior, np.float32)

    def predict(self, trajectory_BH3: Floats, queries: Sequence[Query]) -> list[Answers]:
        """No answer depends on the other queries of its batch."""
        features = self.features(trajectory_BH3, queries)
        return self.answers(queries, features, self.runner.run(features.inputs))

    def features(self, trajectory_BH3: Floats, queries: Sequence[Query]) -> Features:
        position_B = np.array([query.position for query in queries], np.float64)
        # A paused player is answered as if it played on now.
        rate_B = np.maximum([query.rate or 1.0 for query in queries], 1e-3)
        maps = _fetch(queries, position_B[:, None] + rate_B[:, None] * self._saliency_T)
        return Features(model_inputs(trajectory_BH3, maps), maps, position_B, rate_B)

    def answers(
        self, queries: Sequence[Query], features: Features, outputs: tuple[Floats, Floats]
    ) -> list[Answers]:
        maps = features.maps
        forecast = _Forecast(
            features.position_B,
            features.rate_B,
            *outputs,
            saliency.prior(maps, self._general_C),
            maps.audience_BTC[:, -1],
            maps.crowd_BT2[:, -1],
            _used(maps),
        )
        groups: dict[tuple[Tiling, Tiling | None, int, int], list[int]] = {}
        for index, query in enumerate(queries):
            shape = (0, 3) if query.windows is None else _shape(query.windows)
            groups.setdefault((query.tiling, query.plan_tiling, *shape), []).append(index)
        if len(groups) == 1:
            return [self._answer(rows, queries, forecast, key[-1]) for key, rows in groups.items()]
        return [
            self._answer(
                rows,
                [queries[i] for i in rows],
                _Forecast._make(a[rows] for a in forecast),
                key[-1],
            )
            for key, rows in groups.items()
        ]

    def _answer(
        self, rows: list[int], queries: Sequence[Query], forecast: _Forecast, instants: int
    ) -> Answers:
        count, tiling = len(rows), queries[0].tiling
        position_Q11 = forecast.position_Q[:, None, None]
        if queries[0].windows is None:
            windows_QW2 = position_Q11 + DEFAULT_WINDOWS_W2
        else:
            windows_QW2 = np.array([query.windows for query in queries], np.float64)
        ends_2S, part_S = _quadrature(instants)
        ahead_QWS = ((windows_QW2 - position_Q11) @ ends_2S) / forecast.rate_Q[:, None, None]
        ahead_QWS = np.minimum(np.maximum(ahead_QWS, 0), _FAR_S)
        shape = ahead_QWS.shape

        blend = mixture.blend(ahead_QWS.reshape(count, -1), self._future_F)
        mixture_5QWSK = blend @ forecast.mixture_QF5K.transpose(2, 0, 1, 3)
        mixture_5QWSK = mixture_5QWSK.reshape(5, *shape, -1)
        direction_QW2: Floats = part_S @ (blend @ forecast.direction_QF2).reshape(*shape, 2)
        horizon_s = self._future_F[-1]
        far_QWS = ahead_QWS > horizon_s + 1e-6
        if any_far := far_QWS.any():
            kept_QWS = np.exp(np.maximum(np.minimum(horizon_s - ahead_QWS, 0) / _FADE_S, -30))
            mixture_5QWSK[0] *= kept_QWS[..., None]
            mixture_5QWSK[3:] *= np.sqrt(np.maximum(ahead_QWS / horizon_s, 1))[..., None]
        mixture_5QWSK[0] *= part_S[:, None]
        left_QWS = part_S - mixture_5QWSK[0] @ np.ones(mixture_5QWSK.shape[-1], np.float32)

        nearest_QWST = np.rint(mixture.blend(ahead_QWS + 1e-6, self._saliency_T))
        near_QWS = left_QWS * ~far_QWS
        prior_QWC = (near_QWS[:, :, None] @ nearest_QWST)[:, :, 0] @ forecast.prior_QTC
        used_Q2 = forecast.used_Q2
        if any_far:
            far_QWSC, used_Q2 = self._far_priors(queries, forecast, ahead_QWS, far_QWS)
            far_QWC = (left_QWS[:, :, None] @ far_QWSC)[:, :, 0]
            prior_QWC += far_QWC
            direction_QW2 = _toward_prior(direction_QW2, kept_QWS @ part_S, far_QWC)

        def tiles(on: Tiling) -> Floats:
            mixture_5WM = mixture_5QWSK.reshape(5, count * shape[1], -1)
            cells = mixture.integrate(mixture_5WM, on.yaw_edges, on.pitch_edges)
            tiles_WT = on.tiles(cells, prior_QWC.reshape(-1, CELLS))
            return tiles_WT.clip(0, 1, out=tiles_WT).reshape(*shape[:2], -1)

        direction_QW2[..., 0] = wrap(direction_QW2[..., 0])
        direction_QW2[..., 1] = np.minimum(np.maximum(direction_QW2[..., 1], -90), 90)
        tiles_QWT, plan_tiles_QWT = tiles(tiling), None
        if plan_tiling := queries[0].plan_tiling:
            plan_tiles_QWT = tiles_QWT if plan_tiling is tiling else tiles(plan_tiling)
        return Answers(rows, tiling, windows_QW2, tiles_QWT, direction_QW2, used_Q2, plan_tiles_QWT)

    def _far_priors(
        self, queries: Sequence[Query], forecast: _Forecast, ahead_QWS: Floats, far_QWS: Bools
    ) -> tuple[Floats, Bools]:
        """The prior at each instant past the horizon, from the maps of its own second."""
        far = np.nonzero(far_QWS)
        query_N, ahead_N = far[0], ahead_QWS[far]
        rate_N = forecast.rate_Q[query_N]
        media_N = forecast.position_Q[query_N] + rate_N * ahead_N
        maps = _fetch([queries[i] for i in query_N.tolist()], media_N[:, None])
        used_Q2 = forecast.used_Q2.copy()
        np.logical_or.at(used_Q2, query_N, _used(maps))

        # Where nobody has got that far, as in a live stream, the last map that there is grows old.
        unseen_N = maps.crowd_BT2[:, 0, 0] == 0
        maps.audience_BTC[unseen_N, 0] = forecast.last_audience_QC[query_N[unseen_N]]
        maps.crowd_BT2[unseen_N, 0] = forecast.last_crowd_Q2[query_N[unseen_N]]
        maps.crowd_BT2[:, 0, 1] += unseen_N * rate_N * (ahead_N - self._saliency_T[-1])

        prior_QWSC = np.zeros((*far_QWS.shape, CELLS), np.float32)
        prior_QWSC[far] = saliency.prior(maps, self._general_C)[:, 0]
        return prior_QWSC, used_Q2


def _fetch(queries: Sequence[Query], media_BT: Floats) -> saliency.Maps:
    return saliency.fetch([q.video for q in queries], [q.own_looks for q in queries], media_BT)


def _used(maps: saliency.Maps) -> Bools:
    return np.array([maps.has_content_B, maps.crowd_BT2[..., 0].any(axis=1)]).T


def _shape(windows: Sequence[tuple[float, float]]) -> tuple[int, int]:
    """How many windows there are, and how many instants to sample in each."""
    longest_s = max([end - start for start, end in windows])
    return len(windows), min(max(math.ceil(longest_s - 1e-3), 2) + 1, 12) if longest_s else 1


@cache
def _quadrature(instants: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre instants, as blends of a window's two ends, and the part each stands for."""
    nodes, weights = np.polynomial.legendre.leggauss(instants)
    return np.stack([1 - nodes, 1 + nodes]) / 2, (weights / 2).astype(np.float32)


def _toward_prior(direction_QW2: Floats, kept_QW: Floats, prior_QWC: Floats) -> Floats:
    vector_QW3 = unit_vectors(direction_QW2[..., 0], direction_QW2[..., 1]) * kept_QW[..., None]
    vector_QW3 += prior_QWC @ _CELL_VECTORS_C3
    return np.stack(vector_angles(*vector_QW3.transpose(2, 0, 1)), axis=-1).astype(np.float32)
