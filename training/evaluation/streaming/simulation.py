"""A tiled stream, simulated: what a predictor's tile shares are worth to a player.

Segments last one second. A player asks for the next as soon as its buffer has room, with the
newest prediction that it has, and with a budget that its last downloads suggest.

C cases · N moments of a case, and the segment that starts at each · W seconds ahead · T tiles
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from model.arrays import Floats, Ints
from model.tiles.plan import allocate
from training.evaluation.streaming import qoe
from training.evaluation.streaming.bandwidth import Link

BUFFERS_S = (1, 2, 4)
# Mbit/s of the whole sphere at each quality. Tiles share it evenly, and tiling costs nothing.
LADDER_MBPS = np.array([4.0, 8.0, 16.0, 32.0, 64.0])
# The quality that predictors must match, with as little bandwidth as they can.
REFERENCE_MBPS = 32.0
# A player spends this part of the harmonic mean of its last few downloads' speed.
_SAFETY, _MEMORY = 0.8, 3
# The first segments have no prediction from a full buffer earlier.
FIRST_SEGMENT = max(BUFFERS_S)


class Viewing(NamedTuple):
    """What one viewer really saw."""

    share_NT: Floats
    centre_NF: Ints


@dataclass
class _Player:
    """A simulated player that fetches tiles by a forecast."""

    link: Link
    buffer_s: float
    clock_s: float = 0.0
    stalled_s: float = 0.0

    def __post_init__(self) -> None:
        self._most_s = self.buffer_s
        self._speeds = [LADDER_MBPS[0] / self.link.fetch(0, LADDER_MBPS[0])] * _MEMORY

    def budget_mbps(self) -> float:
        return float(_SAFETY * _MEMORY / sum(1 / speed for speed in self._speeds[-_MEMORY:]))

    def download(self, megabits: float) -> None:
        took_s = self.link.fetch(self.clock_s, megabits)
        self._speeds.append(megabits / took_s)
        self.stalled_s += max(took_s - self.buffer_s, 0)
        self.buffer_s = max(self.buffer_s - took_s, 0) + 1
        idle_s = max(self.buffer_s - self._most_s, 0)
        self.buffer_s -= idle_s
        self.clock_s += took_s + idle_s


def replay(
    predicted: Sequence[Floats] | None,
    viewings: Sequence[Viewing],
    links: Sequence[Link],
    buffer_s: int,
) -> dict[str, float]:
    """`predicted` holds each case's [N, W, T] shares; None streams the sphere at one quality."""
    players = [_Player(links[index % len(links)], buffer_s) for index in range(len(viewings))]
    bitrates = [np.zeros_like(viewing.share_NT) for viewing in viewings]
    for segment in range(FIRST_SEGMENT, max(map(len, bitrates))):
        playing = [c for c, bitrate_NT in enumerate(bitrates) if segment < len(bitrate_NT)]
        budget_C = np.array([players[c].budget_mbps() for c in playing])
        if predicted is None:
            quality_C = np.maximum(np.searchsorted(LADDER_MBPS, budget_C, side="right") - 1, 0)
            bitrate_CT = LADDER_MBPS[quality_C, None]
        else:
            # Predictions are made at whole seconds, and the playhead has passed this one.
            ahead_C = [int(np.ceil(players[c].buffer_s - 1e-9)) for c in playing]
            shares = [predicted[c][segment - a, a] for c, a in zip(playing, ahead_C, strict=True)]
            bitrate_CT = _plan(np.array(shares), budget_C)
        for c, bitrate_T in zip(playing, bitrate_CT, strict=True):
            bitrates[c][segment] = bitrate_T
            players[c].download(float(bitrate_T.mean()))

    scored = slice(FIRST_SEGMENT, None)
    pairs = [(b[scored], v) for b, v in zip(bitrates, viewings, strict=True)]
    seen = np.concatenate([(b * v.share_NT[scored]).sum(axis=1) for b, v in pairs])
    quality = np.concatenate([qoe.quality(b, v.centre_NF[scored])["qoe"] for b, v in pairs])
    return {
        "fetched_mbps": float(np.concatenate([b.mean(axis=1) for b, _ in pairs]).mean()),
        "viewport_mbps": float(seen.mean()),
        "qoe": float(quality.mean()),
        "stalled_percent": 100 * sum(player.stalled_s for player in players) / len(seen),
    }


def bandwidth_needed(
    predicted: Sequence[Floats] | None, viewings: Sequence[Viewing], buffer_s: int
) -> float:
    """The steady bandwidth at which the view is as good as the whole sphere's, as a part of its.

    Good means the mean logarithm of the bitrate on screen, so sharp tiles do not hide blurred ones.
    """
    if predicted is None:
        return 1.0
    # Every third segment is plenty for a mean.
    true_NT = np.concatenate([v.share_NT[FIRST_SEGMENT::3] for v in viewings])
    share_NT = np.concatenate(
        [p[FIRST_SEGMENT - buffer_s : -buffer_s : 3, buffer_s] for p in predicted]
    )

    def reached(log_budget: float) -> float:
        bitrate_NT = _plan(share_NT, np.full(len(share_NT), np.exp(log_budget)))
        return float((np.log(bitrate_NT) * true_NT).sum(axis=1).mean())

    # Nine halvings find it to within a third of a percent.
    low, high = np.log(LADDER_MBPS[[0, -1]])
    for _ in range(9):
        middle = (low + high) / 2
        low, high = (
            (low, middle) if reached(middle) > np.log(REFERENCE_MBPS) - 1e-9 else (middle, high)
        )
    return float(np.exp((low + high) / 2) / REFERENCE_MBPS)


def _plan(share_CT: Floats, budget_C: Floats) -> Floats:
    """Each tile's bitrate, counted as if the whole sphere had its quality."""
    return LADDER_MBPS[allocate(share_CT, LADDER_MBPS / share_CT.shape[1], budget_C).quality_WT]
