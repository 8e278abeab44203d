"""What a wrong content map costs the shipped model.

Usage: python scripts/measure_wrong_content.py TRACES...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from model.arrays import Floats
from model.features import audience
from model.features.audience import COLUMNS, ROWS
from model.formats.cube import Cube
from model.formats.trace import Video, read_videos
from model.predictor import Predictor
from model.runner import Runner
from model.sphere import degrees_between, tile_centres, unit_vectors
from service.storage.cubes import Cubes
from service.storage.migration import open_database
from training.evaluation.evaluate import evaluate
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.protocol import MAX_AUDIENCE, cases
from training.evaluation.tables import markdown

SPOT_DEG = 30


def wrong_maps(video: Video, other: Video) -> dict[str, Floats]:
    shape = (int(video.looks[0][-1]) + 1, ROWS, COLUMNS)
    yaw, pitch = tile_centres(COLUMNS, ROWS)
    right_deg = degrees_between(unit_vectors(yaw, pitch[:, None]), np.array([1.0, 0, 0]))
    return {
        "Constant": np.ones(shape),
        "Noise": np.random.default_rng(0).random(shape),
        "Another video's audience": np.resize(audience.look_maps(other.looks[1]).sum(1), shape),
        "A spot 90° to the right": np.resize(np.exp(-0.5 * (right_deg / SPOT_DEG) ** 2), shape),
    }


def main(paths: list[Path], folder: Path) -> None:
    asked, predictor = list(cases(read_videos(paths))), Predictor(Runner())
    videos = list({case.video.key: case.video for case in asked}.values())
    cubes: dict[str, Cubes | None] = {"None": None}
    for index, video in enumerate(videos):
        for name, maps in wrong_maps(video, videos[index - 1]).items():
            cubes[name] = own = Cubes(open_database(folder / name))
            own.write(Cube.of(video.key, maps, name))

    columns: dict[str, list[str]] = {}
    for inputs, viewers in (("motion", 0), ("audience", MAX_AUDIENCE)):
        rows = {name: ModelForecaster(predictor, viewers, own) for name, own in cubes.items()}
        for set_name, found in evaluate(asked, rows).items():
            none, *wrong = (np.array(scores["missed"]) for scores in found.values())
            columns[f"{set_name}, {inputs}"] = [
                f"{each.sum() / none.sum() - 1:+.1%} ({(each / none).max() - 1:+.1%})"
                for each in wrong
            ]
    print(markdown(["Map", *columns], zip(list(cubes)[1:], *columns.values(), strict=True)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(list(map(Path, sys.argv[1:])), Path(scratch))
