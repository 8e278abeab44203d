"""Turns jin2022's encoded tile sizes into content cubes, for training and evaluation.

Usage: python scripts/jin2022_cubes.py jin2022-tile-bytes.npz DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from model.formats.cube import Cube
from service.storage.cubes import Cubes
from service.storage.migration import open_database


def main(tile_bytes: str, data: str) -> None:
    for video, size_SHW in np.load(tile_bytes).items():
        # Rows near the poles always compress better, so tiles compare only within their row.
        log_SHW = np.log(np.maximum(size_SHW, 1.0))
        log_SHW -= log_SHW.mean(axis=2, keepdims=True)
        maps_SHW = np.exp(log_SHW / (log_SHW.std(axis=2, keepdims=True) + 1e-6))
        Cubes(open_database(Path(data))).write(
            Cube.of(f"jin2022/{video}", maps_SHW, "encoded tile sizes")
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
