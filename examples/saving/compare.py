"""Scores every method at every setting, and keeps each one's best."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Any

import numpy as np
from tqdm import tqdm

from examples.encoder import BASE, SHARP, TARGET, Layer
from examples.saving import methods
from examples.saving.encodes import Footage, Grid, tiled_layers
from examples.saving.methods import Choice
from examples.saving.predictions import BUFFERS_S, Client
from examples.saving.scores import Frontier, Score, Scorer
from examples.saving.viewports import Viewing
from model.arrays import Floats

STILL, STILL_PLANNED = "Still head", "Still head, with Foreview's planner"
MOTION, AUDIENCE = "Foreview, motion alone", "Foreview, with audience"
METHODS = (STILL, STILL_PLANNED, MOTION, AUDIENCE)
_BY_BANDWIDTH, _ALIKE = "tiles priced by bandwidth", "tiles priced alike"
# What the example's page does.
EXAMPLE = (BASE, SHARP, f"target {TARGET}, {_BY_BANDWIDTH}")


@dataclass(frozen=True)
class Comparison:
    """Each method's best settings, by its name and the buffer."""

    whole_sphere: list[Score]
    by_psnr: dict[tuple[str, int], Frontier]
    # With the example's qualities, so that sharp and blurred mean the same for every method.
    by_sharpness: dict[tuple[str, int], Frontier]
    example: dict[tuple[str, int], Score]


def compare(
    footage: Footage,
    watched: Sequence[Viewing],
    scorer: Scorer,
    client: Client,
    grids: Sequence[Grid],
) -> Comparison:
    client.teach_audiences()
    scores: dict[tuple[str, int], list[Score]] = defaultdict(list)
    for grid in tqdm(grids, "Replaying", disable=None):
        layers = tiled_layers(grid)
        described = read_tiles(footage, Layer(SHARP.qp, grid))
        ladders = {_BY_BANDWIDTH: sharp_ladders(described), _ALIKE: np.array([0.0, 1.0])}
        message_bytes = {
            _BY_BANDWIDTH: client.message_bytes(described),
            _ALIKE: client.message_bytes({"grid": grid, "ladder": [0, 1]}),
        }
        for method in (MOTION, AUDIENCE):
            shares = client.shares(grid, audience=method == AUDIENCE)
            for buffer_s, (pricing, ladder) in product(BUFFERS_S, ladders.items()):
                choices = _named(pricing, methods.planned(shares[buffer_s], ladder))
                scores[method, buffer_s] += scorer.tiled(choices, layers, message_bytes[pricing])
        for buffer_s in BUFFERS_S:
            for spread, share_NT in methods.still_shares(watched, buffer_s, grid).items():
                choices = _named(spread, methods.region(share_NT))
                scores[STILL, buffer_s] += scorer.tiled(choices, layers)
                for pricing, ladder in ladders.items():
                    choices = _named(f"{spread}, {pricing}", methods.planned(share_NT, ladder))
                    scores[STILL_PLANNED, buffer_s] += scorer.tiled(choices, layers)

    def like_example(score: Score) -> bool:
        return score.base == BASE and score.tiles is not None and score.tiles.qp == SHARP.qp

    return Comparison(
        scorer.whole_sphere(),
        {key: Frontier(own, attrgetter("psnr_db")) for key, own in scores.items()},
        {
            key: Frontier(filter(like_example, own), attrgetter("sharp"))
            for key, own in scores.items()
        },
        {
            key: s
            for key, own in scores.items()
            for s in own
            if (s.base, s.tiles, s.setting) == EXAMPLE
        },
    )


def read_tiles(footage: Footage, tiles: Layer) -> dict[str, Any]:
    """What the client's `readTiles` finds in the MPD of these tiles over the example's base."""
    size = footage.width, footage.width // 2
    mpd = "".join(footage.manifest(layer).read_text() for layer in (BASE, tiles))
    base, *sharp = map(int, re.findall(r'bandwidth="(\d+)"', mpd))
    return {
        "srd": [[*place, *size] for layer in (BASE, tiles) for place in layer.rectangles(*size)],
        "ladder": [[base], *([0, bandwidth] for bandwidth in sharp)],
    }


def sharp_ladders(described: Mapping[str, Any]) -> Floats:
    """[tile, (skipped, sharp)], without the base."""
    return np.array(described["ladder"][1:], float)


def _named(more: str, choices: Iterable[Choice]) -> Iterator[Choice]:
    return (Choice(f"{setting}, {more}", fetched_NT) for setting, fetched_NT in choices)
