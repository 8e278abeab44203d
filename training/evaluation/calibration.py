"""Whether, of the tiles given about 30%, about 30% are seen.

N moments · W windows · T tiles · B bins
"""

import numpy as np

from model.arrays import Floats

BINS = 10


def bin_sums(chance_NWT: Floats, seen_NWT: Floats) -> Floats:
    """[W, B, 3]: each bin's tiles, and their summed chances and sightings. Cases' bins add up."""
    windows = chance_NWT.shape[1]
    bin_NWT = np.minimum((chance_NWT * BINS).astype(np.intp), BINS - 1)
    place = (bin_NWT + BINS * np.arange(windows)[:, None]).ravel()
    weights = (None, chance_NWT.ravel(), seen_NWT.ravel())
    sums = [np.bincount(place, weight, minlength=windows * BINS) for weight in weights]
    return np.stack(sums, axis=-1, dtype=float).reshape(windows, BINS, 3)


def expected_error(bins: Floats) -> Floats:
    """[..., W]: the gap between chance and sightings in each bin, weighted by the bin's size."""
    tiles, chance, seen = np.moveaxis(bins, -1, 0)
    error: Floats = np.abs(chance - seen).sum(axis=-1) / tiles.sum(axis=-1)
    return error


def reliability(bins_WB3: Floats) -> list[list[dict[str, float]]]:
    """For each window, the bins that hold any tiles."""
    return [
        [
            {
                "tiles": int(tiles),
                "chance": round(chance / tiles, 4),
                "seen": round(seen / tiles, 4),
            }
            for tiles, chance, seen in bins_B3
            if tiles
        ]
        for bins_B3 in bins_WB3.tolist()
    ]
