"""Scores saliency detectors by where viewers' heads pointed, against an equator-and-front prior.

Usage: python scripts/measure_detectors.py STILLS

STILLS holds NN.jpg, and attention.npz with counts of head directions under the same names.
Whatever is tuned (the prior, a detector's blur and power, which detector) is tuned on the other
stills, and scored on the one left out.

N stills · F folds, one a still · K settings · H rows · W columns
"""

import sys
from collections.abc import Callable
from itertools import product
from pathlib import Path

import av
import numpy as np
from PIL import Image

from model.arrays import Floats
from model.formats.cube import COLUMNS, ROWS
from model.sphere import resize, tile_centres
from service.ingest.blur import blur
from service.ingest.detector import BUILT_IN, soften, spectral_residual, spherical_residual

SETTINGS = list(product((6.0, 12.0, 24.0), (0.25, 0.5, 1.0, 1.5, 2.0)))  # blur in degrees, power


def contrast(rgb_HW3: Floats, surround_HW3: Floats) -> Floats:
    """Distance in brightness, red against green, and yellow against blue."""
    opponents = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]])
    distance_HW: Floats = np.linalg.norm((rgb_HW3 - surround_HW3) @ opponents.T, axis=-1)
    return distance_HW


def residual_over_poles(rgb_HW3: Floats) -> Floats:
    """Each meridian continues over the pole and down the far side, so no edge is left."""
    grey_HW = rgb_HW3.mean(axis=2)
    far_side_HW = np.roll(grey_HW[::-1], grey_HW.shape[1] // 2, axis=1)
    return spectral_residual(np.concatenate([grey_HW, far_side_HW]))[: len(grey_HW)]


CANDIDATES: dict[str, Callable[[Floats], Floats]] = {
    "Spectral residual, by area (built in)": spherical_residual,
    "Spectral residual, over the poles": residual_over_poles,
    "Spectral residual, flat": lambda rgb: spectral_residual(rgb.mean(axis=2)),
    "Fine colour contrast": lambda rgb: contrast(rgb, blur(rgb, 3.0)),
    "Fine brightness energy": lambda rgb: (rgb - blur(rgb, 2.0)).mean(axis=2) ** 2,
    "Centre and surround": lambda rgb: np.sum(
        [contrast(blur(rgb, deg), blur(rgb, 4 * deg)) for deg in (3.0, 6.0, 12.0)], axis=0
    ),
    "Contrast with the whole sphere": lambda rgb: contrast(rgb, blur(rgb, np.inf)),
    "Contrast with the latitude": lambda rgb: contrast(rgb, rgb.mean(axis=1, keepdims=True)),
}


def priors() -> Floats:
    """[K, H, W]: a band near the equator, raised in front."""
    yaw_deg, pitch_deg = tile_centres(COLUMNS, ROWS)
    shapes = product((-5, 0, 5), (8, 10, 12, 15, 18, 22), (0, 0.5, 1, 2, 4), (15, 25, 40, 60))
    return np.array(
        [
            np.exp(-np.abs(pitch_deg[:, None] - level_deg) / height_deg)
            * (1 + front * np.exp(-0.5 * (yaw_deg / width_deg) ** 2))
            for level_deg, height_deg, front, width_deg in shapes
        ]
    )


def bits(maps: Floats, looks: Floats) -> Floats:
    """The mean log-likelihood of a look, above that of a flat map."""
    density = maps / maps.mean(axis=(-2, -1), keepdims=True)
    mean: Floats = (looks * np.log2(density)).sum(axis=(-2, -1)) / looks.sum(axis=(-2, -1))
    return mean


def mean_of_others(score_FN: Floats) -> Floats:
    """[..., F]: each fold's mean over the stills that it does not leave out."""
    mean_F: Floats = (score_FN.sum(-1) - score_FN.diagonal(0, -2, -1)) / (score_FN.shape[-1] - 1)
    return mean_F


def report(name: str, maps_KNHW: Floats, prior_FHW: Floats, looks_NHW: Floats) -> None:
    fold_F = np.arange(len(looks_NHW))
    prior_FN = bits(prior_FHW[:, None], looks_NHW)
    gain_KFN = bits(maps_KNHW[:, None] * prior_FHW[:, None], looks_NHW) - prior_FN
    best_F = mean_of_others(gain_KFN).argmax(axis=0)
    gain_F = gain_KFN[best_F, fold_F, fold_F]
    alone_F = bits(maps_KNHW[best_F, fold_F], looks_NHW)
    # The control: a gain that another still's map gives too owes nothing to the content.
    swapped_FN = bits(maps_KNHW[best_F] * prior_FHW[:, None], looks_NHW[:, None])
    swapped_F = mean_of_others(swapped_FN) - prior_FN.diagonal()
    usual = np.bincount(best_F).argmax()
    blur_deg, power = SETTINGS[usual % len(SETTINGS)]
    print(
        f"| {name} | {alone_F.mean():.2f} "
        f"| {gain_F.mean():+.3f} ± {gain_F.std(ddof=1) / len(gain_F) ** 0.5:.3f} "
        f"| {(gain_F > 0).sum()} | {swapped_F.mean():+.3f} "
        f"| {blur_deg:g}°, {power:g} ({(best_F == usual).sum()}) |"
    )


def false_pole(candidate: Callable[[Floats], Floats]) -> float:
    """The poles' part of the peak, in a scene that only darkens evenly from sky to ground."""
    grey_H11 = np.linspace(204, 51, BUILT_IN.rows).round()[:, None, None] / 255
    map_HW = soften(candidate(np.tile(grey_H11, (1, BUILT_IN.columns, 3))))
    return float(map_HW[[0, -1]].max() / map_HW.max())


def main(stills: Path) -> None:
    attention = np.load(stills / "attention.npz")
    looks_NHW = resize(np.array(list(attention.values())), ROWS, COLUMNS)
    frames = []
    for name in attention:
        frame = av.VideoFrame.from_ndarray(np.asarray(Image.open(stills / f"{name}.jpg")))
        small = frame.reformat(BUILT_IN.columns, BUILT_IN.rows, "rgb48le", interpolation="AREA")
        frames.append(small.to_ndarray().astype(np.float32) / 0xFFFF)

    prior_KHW = priors()
    bits_KN = bits(prior_KHW[:, None], looks_NHW)
    prior_FHW = prior_KHW[(bits_KN.sum(axis=1, keepdims=True) - bits_KN).argmax(axis=0)]
    print(
        "| Map | Alone | Gain over the prior | Stills better | Another still's map | Blur, power |"
    )
    print("|---|---|---|---|---|---|")
    print(f"| Equator-and-front prior | {bits(prior_FHW, looks_NHW).mean():.2f} | | | | |")

    every = []
    for name, candidate in CANDIDATES.items():
        energies = [candidate(frame) for frame in frames]
        maps = [[soften(energy, *setting) for energy in energies] for setting in SETTINGS]
        every.append(resize(np.array(maps), ROWS, COLUMNS))
        report(name, every[-1], prior_FHW, looks_NHW)
    report("Whichever is best on the other stills", np.concatenate(every), prior_FHW, looks_NHW)

    print("\nThe poles' part of the peak, in a scene with nothing but an even gradient:")
    for name, candidate in CANDIDATES.items():
        print(f"{false_pole(candidate):.2f}  {name}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
