"""The one predictor: a batch of trajectories in, tile probabilities out.

B queries · Q of them that are asked alike · W windows · S instants sampled in a window
T saliency instants · F future instants that the network gives · K components · C map cells
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats
from model.features import memory, saliency
from model.features.audience import CELLS, COLUMNS, ROWS
from model.features.saliency import Maps, Saliency
from model.runner import Runner
from model.sphere import tile_centres, unit_vectors, vector_angles, wrap
from model.tiles import mixture
from model.tiles.tiling import Tiling
from model.tiles.windows import (
    DEFAULT_INSTANTS,
    DEFAULT_WINDOWS_W2,
    Sampled,
    instants_for,
    quadrature,
    sample,
)

_YAW, _PITCH = tile_centres(COLUMNS, ROWS)
_CELL_VECTORS_C3 = unit_vectors(_YAW, _PITCH[:, None]).reshape(CELLS, 3)
_SLOWEST_RATE = 1e-3


@dataclass(slots=True)
class Query:
    """What a player asks: which tiles, of which video, in which windows."""

    tiling: Tiling
    position: float = 0.0
    rate: float = 1.0
    windows: Sequence[tuple[float, float]] | None = None  # in media time; if empty, no answer
    video: Saliency = field(default_factory=Saliency)
    # A second tiling to answer on, as a quality plan needs the tiles' shares whatever is asked.
    plan_tiling: Tiling | None = None


class SaliencyInputs(NamedTuple):
    """All that is known of each query's video, before the head comes into it."""

    position_B: Floats
    rate_B: Floats
    maps: Maps

    def rows(self, rows: list[int]) -> "SaliencyInputs":
        maps = Maps._make(array[rows] for array in self.maps)
        return SaliencyInputs(self.position_B[rows], self.rate_B[rows], maps)


class Answers(NamedTuple):
    """For the queries of a batch that share a tiling and a number of windows."""

    queries: list[int]
    tiling: Tiling
    windows_QW2: Floats
    tiles_QWT: Floats
    direction_QW2: Floats
    used_Q2: Bools  # content, audience
    plan_tiles_QWT: Floats | None


class Predictor:
    """A model file, with the steps before and after its network."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.contract = runner.info.contract
        self._saliency_T = np.array(self.contract.saliency_instants_s, np.float64)
        self._general_C = np.array(runner.info.general_prior, np.float32)
        self._future_F = np.array(self.contract.future_instants_s, np.float64)

    def predict(
        self, trajectory_BH3: Floats, queries: Sequence[Query], memory_BDX: Floats | None = None
    ) -> list[Answers]:
        """No answer depends on the other queries of its batch. With no memory, sessions are new."""
        if memory_BDX is None:
            memory_BDX = memory.blank(len(queries))["means"]
        videos = self.saliency_inputs(queries)
        return self.answers(queries, videos, self.run(trajectory_BH3, memory_BDX, videos))

    def saliency_inputs(self, queries: Sequence[Query]) -> SaliencyInputs:
        position_B = np.array([query.position for query in queries], np.float64)
        # A paused player is answered as if it played on now.
        rate_B = np.array([max(query.rate or 1, _SLOWEST_RATE) for query in queries], np.float64)
        maps = _fetch(queries, position_B[:, None] + rate_B[:, None] * self._saliency_T)
        return SaliencyInputs(position_B, rate_B, maps)

    def run(
        self, trajectory_BH3: Floats, memory_BDX: Floats, videos: SaliencyInputs
    ) -> tuple[Floats, Floats]:
        return self.runner.run(self.contract.inputs(trajectory_BH3, videos.maps, memory_BDX))

    def answers(
        self, queries: Sequence[Query], videos: SaliencyInputs, outputs: tuple[Floats, Floats]
    ) -> list[Answers]:
        groups: dict[tuple[Tiling, Tiling | None, int, int], list[int]] = {}
        for index, query in enumerate(queries):
            asked = query.windows
            if asked is not None and not asked:
                continue
            shape = (len(asked), instants_for(asked)) if asked else (0, DEFAULT_INSTANTS)
            groups.setdefault((query.tiling, query.plan_tiling, *shape), []).append(index)
        if [*map(len, groups.values())] == [len(queries)]:
            return [
                self._answer(r, queries, videos, *outputs, key[-1]) for key, r in groups.items()
            ]
        mixture_BF5K, direction_BF2 = outputs
        return [
            self._answer(
                r,
                [queries[i] for i in r],
                videos.rows(r),
                mixture_BF5K[r],
                direction_BF2[r],
                key[-1],
            )
            for key, r in groups.items()
        ]

    def _answer(
        self,
        rows: list[int],
        queries: Sequence[Query],
        videos: SaliencyInputs,
        mixture_QF5K: Floats,
        direction_QF2: Floats,
        instants: int,
    ) -> Answers:
        first, position_Q, rate_Q = queries[0], videos.position_B, videos.rate_B
        if first.windows:
            windows_QW2: Floats = np.array([query.windows for query in queries], np.float64)
        else:
            windows_QW2 = position_Q[:, None, None] + DEFAULT_WINDOWS_W2
        times = quadrature(instants), self._future_F, self._saliency_T
        at = sample(mixture_QF5K, direction_QF2, windows_QW2, position_Q, rate_Q, *times)

        direction_QW2, used_Q2 = at.direction_QW2, videos.maps.used_B2
        prior_QWC = saliency.prior(
            videos.maps, self._general_C, at.near_prior_QWT, saliency.NEAR_CONTENT_TRUST
        )
        if np.count_nonzero(at.far_prior_QWS):
            far_QWC, used_Q2 = self._far_prior(queries, videos, at)
            prior_QWC += far_QWC
            direction_QW2 = _toward_prior(direction_QW2, at.kept_QW, far_QWC)

        count, windows, _ = windows_QW2.shape

        def tiles(on: Tiling) -> Floats:
            mixture_5WM = at.mixture_5QWSK.reshape(5, count * windows, -1)
            cells = mixture.integrate(mixture_5WM, on.yaw_edges, on.pitch_edges)
            return on.tiles(cells, prior_QWC.reshape(-1, CELLS)).reshape(count, windows, -1)

        tiles_QWT, plan_tiles_QWT = tiles(first.tiling), None
        if first.plan_tiling:
            plan_tiles_QWT = (
                tiles_QWT if first.plan_tiling is first.tiling else tiles(first.plan_tiling)
            )
        return Answers(
            rows, first.tiling, windows_QW2, tiles_QWT, direction_QW2, used_Q2, plan_tiles_QWT
        )

    def _far_prior(
        self, queries: Sequence[Query], videos: SaliencyInputs, at: Sampled
    ) -> tuple[Floats, Bools]:
        """[Q, W, C]: the prior past the horizon, from the maps of each instant's own second."""
        far = at.far_prior_QWS.nonzero()
        query_N, second_N = far[0], np.rint(at.media_QWS[far])
        # Neighbouring instants often share a second, which is then looked up once.
        new_N = np.ones(len(query_N), bool)
        new_N[1:] = (second_N[1:] != second_N[:-1]) | (query_N[1:] != query_N[:-1])
        query_M, second_M = query_N[new_N], second_N[new_N]
        maps = _fetch([queries[i] for i in query_M.tolist()], second_M[:, None])
        used_Q2 = videos.maps.used_B2.copy()
        np.logical_or.at(used_Q2, query_M, maps.used_B2)

        # Where nobody has got that far, as in a live stream, the last map that there is grows old.
        unseen_M = ~maps.used_B2[:, 1]
        last_s = videos.position_B + videos.rate_B * self._saliency_T[-1]
        maps.audience_BTC[unseen_M, 0] = videos.maps.audience_BTC[query_M[unseen_M], -1]
        maps.crowd_BT2[unseen_M, 0] = videos.maps.crowd_BT2[query_M[unseen_M], -1]
        maps.crowd_BT2[:, 0, 1] += unseen_M * (second_M - last_s[query_M])

        whole_M11 = np.ones((len(query_M), 1, 1), np.float32)
        prior_M1C = saliency.prior(maps, self._general_C, whole_M11, saliency.FAR_CONTENT_TRUST)
        prior_QWSC = np.zeros((*at.far_prior_QWS.shape, CELLS), np.float32)
        prior_QWSC[far] = prior_M1C[new_N.cumsum() - 1, 0]
        return (at.far_prior_QWS[:, :, None] @ prior_QWSC)[:, :, 0], used_Q2


def _fetch(queries: Sequence[Query], media_BT: Floats) -> Maps:
    return saliency.fetch([q.video for q in queries], media_BT)


def _toward_prior(direction_QW2: Floats, kept_QW: Floats, prior_QWC: Floats) -> Floats:
    vector_QW3 = unit_vectors(direction_QW2[..., 0], direction_QW2[..., 1]) * kept_QW[..., None]
    vector_QW3 += prior_QWC @ _CELL_VECTORS_C3
    yaw_QW, pitch_QW = vector_angles(*vector_QW3.transpose(2, 0, 1))
    return np.stack([wrap(yaw_QW), pitch_QW], axis=-1).astype(np.float32)
