"""Training batches, drawn at random from traces and passed through the service's own features.

B samples · S future instants that are scored · N poses, of all traces end to end
"""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.features import history, memory, saliency
from model.features.audience import COLUMNS, ROWS
from model.formats.model_file import Contract
from model.formats.trace import Video
from model.sphere import tile_index
from training.data import players
from training.data.maps import MapTables
from training.data.memories import Memories
from training.data.mouse import with_a_mouse
from training.fit.config import Config

# Traces lie end to end on one time line, this far apart.
_BETWEEN_S = 100.0
# One trace in this many is also played by a simulated viewer with a mouse.
_MOUSE_EVERY = 14
# The parts of samples whose session has only just begun, and whose began some way into the video.
_NEW_PART, _LATE_PART = 0.1, 0.15


class Batch(NamedTuple):
    """The network's inputs, and what the loss needs to score its answer."""

    inputs: tuple[Floats, ...]
    ahead_S: Floats
    truth_BS2: Floats
    # Whether the trace tells where the head was at that instant.
    known_BS: Floats
    # The prior's probability for the cell that the viewer then looked at.
    prior_BS: Floats


class Samples:
    """Every trace on one time line, from which a batch is drawn in a few array operations."""

    def __init__(
        self,
        videos: Sequence[Video],
        content: Mapping[str, Ints],
        contract: Contract,
        config: Config,
        viewers: Container[str] | None = None,
    ) -> None:
        """With `viewers`, only they are predicted; the others are still their audience."""
        self._contract = contract
        self._maps = MapTables(videos, content)
        self.general_prior = self._maps.general_prior()

        traces = [
            (index, viewer[trace.viewer], config.set_weights.get(video.set, 1.0), trace)
            for index, video in enumerate(videos)
            for viewer in [{name: column for column, name in enumerate(video.viewers)}]
            for trace in video.traces
            if viewers is None or trace.viewer in viewers
        ]
        rng = np.random.default_rng(0)
        traces += [
            (index, column, weight, with_a_mouse(rng, trace))
            for index, column, weight, trace in traces[_MOUSE_EVERY - 1 :: _MOUSE_EVERY]
        ]
        video_, viewer_, weight_, trace_ = zip(*traces, strict=True)
        self._video, self._viewer = np.array(video_), np.array(viewer_)
        self._smoothed = np.array([videos[i].set in config.smoothed_sets for i in video_])
        self._memories = Memories(trace_)
        length = np.array([trace.t[-1] - trace.t[0] for trace in trace_])
        self._start = np.cumsum(length + _BETWEEN_S) - length
        self._end = self._start + length
        self._shift = self._start - [trace.t[0] for trace in trace_]
        self._line_N = np.concatenate([t.t + s for t, s in zip(trace_, self._shift, strict=True)])
        # Yaw and pitch as one complex number, for one interpolation to give both.
        self._angles_N = np.concatenate([t.yaw_deg + 1j * t.pitch_deg for t in trace_])

        self._span = np.maximum(length - 1, 0)
        if not self._span.any():
            raise ForeviewError(
                "no trace lasts longer than a second: there is nothing to learn from"
            )
        self._odds = np.cumsum(self._span * weight_)

    def draw(self, rng: np.random.Generator, count: int, ahead_S: Floats) -> Batch:
        trace_B = np.searchsorted(self._odds, rng.random(count) * self._odds[-1], side="right")
        start_B1, end_B1 = self._start[trace_B, None], self._end[trace_B, None]
        # The newest pose is always a recorded one: one between two would show the next.
        moment_B = start_B1[:, 0] + rng.random(count) * self._span[trace_B]
        pose_B = np.searchsorted(self._line_N, moment_B - 1e-6)
        now_B1 = self._line_N[pose_B, None]
        native_BP = now_B1 - self._line_N[np.maximum(pose_B[:, None] - np.arange(players.POSES), 0)]
        native_BP[pose_B[:, None] < np.arange(players.POSES)] = _BETWEEN_S

        mirrored_B = rng.random(count) < 0.5

        def path(line_BP: Floats) -> Floats:
            angles_BP = np.interp(line_BP.clip(start_B1, end_B1), self._line_N, self._angles_N)
            return np.stack(
                [np.where(mirrored_B[:, None], -1, 1) * angles_BP.real, angles_BP.imag], -1
            )

        poses, owner = players.as_sent(rng, native_BP, lambda age_BP: path(now_B1 - age_BP))
        trajectory_BH3, history_s = history.resample(
            poses, history.starts(owner, count), np.zeros(count), self._contract.history_samples
        )
        instants_T = np.array(self._contract.saliency_instants_s)
        media_B = now_B1[:, 0] - self._shift[trace_B]
        maps = self._maps.draw(
            rng, self._video[trace_B], self._viewer[trace_B], media_B, instants_T
        )
        memory_BDX = self._memory(rng, trace_B, media_B, history_s)
        memory_BDX[mirrored_B] = memory.mirror(memory_BDX[mirrored_B])
        for channel in (maps.content_BTC, maps.audience_BTC):
            rows = channel.reshape(count, -1, COLUMNS)
            rows[mirrored_B] = rows[mirrored_B, :, ::-1]

        truth_BS2 = path(now_B1 + ahead_S)
        cell_BS = tile_index(truth_BS2[..., 0], truth_BS2[..., 1], COLUMNS, ROWS)
        nearest_S = np.abs(ahead_S[:, None] - instants_T).argmin(axis=1)
        each_BTT = np.tile(np.eye(len(instants_T), dtype=np.float32), (count, 1, 1))
        prior_BTC = saliency.prior(maps, self.general_prior, each_BTT, saliency.NEAR_CONTENT_TRUST)
        known_BS = (now_B1 + ahead_S <= end_B1) & (ahead_S >= self._smoothed[trace_B, None])
        return Batch(
            self._contract.inputs(trajectory_BH3, maps, memory_BDX),
            ahead_S.astype(np.float32),
            truth_BS2.astype(np.float32),
            known_BS.astype(np.float32),
            prior_BTC[np.arange(count)[:, None], nearest_S, cell_BS],
        )

    def _memory(
        self, rng: np.random.Generator, trace_B: Ints, media_B: Floats, history_s: Floats
    ) -> Floats:
        """Most sessions began with their trace. Others joined later, or have lost their memory."""
        kind_B = rng.random(len(trace_B))
        age_B = np.where(kind_B < _LATE_PART, np.floor(30 ** rng.random(len(trace_B))), np.inf)
        # A short history mostly means a new session, and else the end of a pause.
        age_B[kind_B > np.where(history_s < 0.7, 0.4, 1 - _NEW_PART)] = 0
        # The line's rounding must not take a moment into a second that it has not reached.
        now_B = media_B - 1e-6
        means_BDX, earlier_BDX = (self._memories.at(trace_B, t) for t in (now_B, now_B - age_B))
        return memory.since(means_BDX, earlier_BDX, age_B)
