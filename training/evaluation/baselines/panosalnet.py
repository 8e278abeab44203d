"""PanoSalNet's predictor (Nguyen, Yan, Nahrstedt, ACM MM 2018): an LSTM from maps to maps.

Maps are turned so that the viewer's present column comes first, which spares a short training
from learning the same thing at every yaw.

N moments · P steps · S seconds of saliency · I instants predicted · W windows · T tiles
"""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import trange

from model.arrays import Floats, Ints
from model.errors import ForeviewError
from model.formats.atomic import atomic_write
from model.formats.trace import Video
from model.sphere import tile_index, unit_vectors, vector_angles
from model.tiles import mixture
from training.evaluation.baselines.attention import attention
from training.evaluation.forecasts import WINDOWS_S, follow, tiling
from training.evaluation.grid import CENTRES, COLUMNS, TILES, steps
from training.evaluation.protocol import (
    FRAMES_S,
    GRID,
    HORIZON_S,
    TEST_VIDEOS,
    Case,
    Forecast,
    cases,
)

# About two minutes on one core.
STEPS = 4000
_BATCH = 64
_UNITS = 128
_LEARNING_RATE = 2e-3
_MOMENTS_A_TRACE = 32

_AGO_P = np.linspace(1, 0, 15)
_SALIENCY_S = np.arange(HORIZON_S + 1.0)
# The video's next frames are no secret, so the steps' saliency runs through the seconds predicted.
_SALIENCY_P = np.rint(np.linspace(0, HORIZON_S, len(_AGO_P))).astype(int)
_AHEAD_I = np.array([0.1, 0.4, 0.7, 1, 2, 3, 5])
# [T, T]: the head map of each tile, a 5×5 Gaussian that wraps at the seam.
_APART_2TT = np.stack(steps(TILES[:, None], TILES))
_HEAD_TT = torch.tensor((np.exp(-(_APART_2TT**2) / 2) * (_APART_2TT <= 2)).prod(axis=0)).float()


class Network(nn.Module):
    """The LSTM, from past tiles and attention to future tiles."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(2 * len(TILES), _UNITS, num_layers=2, batch_first=True)
        self.change = nn.Linear(_UNITS, len(_AHEAD_I) * len(TILES))
        # It starts out as a head that stays still.
        nn.init.zeros_(self.change.weight)
        nn.init.zeros_(self.change.bias)

    def forward(self, tile_NP: Tensor, saliency_NST: Tensor) -> Tensor:
        head_NPT = _HEAD_TT[tile_NP]
        state_NPU, _ = self.lstm(torch.cat([head_NPT, saliency_NST[:, _SALIENCY_P].float()], -1))
        change_NIT: Tensor = self.change(state_NPU[:, -1]).unflatten(-1, (-1, len(TILES)))
        return head_NPT[:, -1:] + change_NIT


@dataclass(frozen=True)
class PanoSalNet:
    """The baseline, with a trained `Network`."""

    network: Network
    steps: int
    videos: int

    @classmethod
    def trained(cls, videos: Sequence[Video], cache: Path, steps: int = STEPS) -> "PanoSalNet":
        """Trained on those that are not test videos, unless the `cache` folder has the weights."""
        examples = training_cases(videos)
        if not examples:
            raise ForeviewError("PanoSalNet's LSTM has no video to train on")
        path = cache / f"panosalnet-{_digest(examples, steps)}.pt"
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            network = Network()
            try:
                network.load_state_dict(torch.load(path, weights_only=True))
            except (FileNotFoundError, EOFError, RuntimeError, pickle.UnpicklingError):
                _train(network, examples, steps)
                with atomic_write(path) as file:
                    torch.save(network.state_dict(), file)
        return cls(network.eval(), steps, len({case.video.key for case in examples}))

    def __call__(self, case: Case) -> Forecast:
        tile_NP, saliency_NST, column_N = _inputs(case)
        with torch.no_grad():
            turned_NIT = self.network(torch.tensor(tile_NP), torch.tensor(saliency_NST)).numpy()
        maps_NIT = np.take_along_axis(turned_NIT, _turn(TILES, -column_N[:, None])[:, None], -1)
        # Squared, a map's peak outweighs the faint noise that covers the rest of it.
        view_NI3 = np.maximum(maps_NIT, 0) ** 2 @ unit_vectors(*CENTRES)

        def path(ahead_s: Floats) -> tuple[Floats, Floats]:
            return vector_angles(*np.moveaxis(mixture.blend(ahead_s, _AHEAD_I) @ view_NI3, -1, 0))

        along = follow(case, path)
        rank_NWT = mixture.blend(WINDOWS_S + 0.5, _AHEAD_I) @ maps_NIT @ tiling("share").from_prior
        # On validation videos, its path picks the first second best, and its maps the rest.
        rank_NWT[:, 0] = along.rank_N5T[:, 0]
        return along._replace(
            centre_NFT=mixture.blend(FRAMES_S, _AHEAD_I) @ maps_NIT,
            rank_N5T=rank_NWT[:, :HORIZON_S],
            far_rank_N2T=rank_NWT[:, HORIZON_S:],
        )

    def notes(self, videos: Sequence[Video]) -> list[str]:
        return [
            "The other viewers' attention stands in for its saliency detector. "
            f"It was trained briefly: {self.steps:,} steps of {_BATCH}, on {self.videos} videos."
        ]


def training_cases(videos: Sequence[Video]) -> list[Case]:
    return list(cases([video for video in videos if not video.matches(TEST_VIDEOS)], clips=False))


def _digest(examples: Sequence[Case], steps: int) -> str:
    """Names the weights by all that they depend on: the data, and this file."""
    data = [(case.video.key, len(case.trace.t), float(case.trace.yaw_deg[-1])) for case in examples]
    return hashlib.sha256(repr((data, steps)).encode() + Path(__file__).read_bytes()).hexdigest()[
        :12
    ]


def _inputs(case: Case) -> tuple[Ints, Floats, Ints]:
    """Head tiles and saliency, turned; and by how many columns."""
    tile_NP = tile_index(*case.recent(_AGO_P), *GRID)
    column_N = tile_NP[:, -1] % COLUMNS
    maps_NST = attention(case, _SALIENCY_S)
    maps_NST = np.take_along_axis(maps_NST, _turn(TILES, column_N[:, None])[:, None], axis=-1)
    saliency_NST = (maps_NST / maps_NST.max(axis=-1, keepdims=True)).astype(np.float16)
    return _turn(tile_NP, -column_N[:, None]), saliency_NST, column_N


def _turn(tile: Ints, columns: Ints) -> Ints:
    turned: Ints = tile - tile % COLUMNS + (tile + columns) % COLUMNS
    return turned


def _train(network: Network, examples: Sequence[Case], steps: int) -> None:
    tile_NP, saliency_NST, target_NI = _samples(examples, steps * _BATCH)
    optimizer = torch.optim.RMSprop(network.parameters(), _LEARNING_RATE, alpha=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in trange(steps, desc="training PanoSalNet's LSTM", disable=None, leave=False):
        batch = torch.randint(len(tile_NP), (_BATCH,))
        error_NIT = network(tile_NP[batch], saliency_NST[batch]) - _HEAD_TT[target_NI[batch]]
        optimizer.zero_grad()
        error_NIT.square().sum(dim=-1).mean().backward()
        optimizer.step()
        schedule.step()


def _samples(examples: Sequence[Case], most: int) -> list[Tensor]:
    """Inputs and true tiles, for a few moments each of many traces."""
    rng, parts = np.random.default_rng(0), []
    share = max(_MOMENTS_A_TRACE, most // len(examples))
    for index in rng.permutation(len(examples))[: max(most // share, 1)]:
        whole = examples[int(index)]
        case = replace(whole, second_N=np.sort(rng.permutation(whole.second_N)[:share]))
        tile_NP, saliency_NST, column_N = _inputs(case)
        target_NI = tile_index(*case.truth(_AHEAD_I), *GRID)
        parts.append((tile_NP, saliency_NST, _turn(target_NI, -column_N[:, None])))
    return [torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True)]
