"""Makes content cubes of what the published sets have in place of their videos.

Usage: python scripts/published_cubes.py jin2022-tile-bytes.npz david2018-motion.npz DATA_FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from model.formats.cube import Cube
from service.ingest.detector import soften
from service.storage.cubes import Cubes
from service.storage.migration import open_database


def main(tile_bytes: str, motion: str, data: str) -> None:
    cubes = Cubes(open_database(Path(data)))
    for video, size_SHW in np.load(tile_bytes).items():
        # Rows near the poles always compress better, so tiles compare only within their row.
        log_SHW = np.log(np.maximum(size_SHW, 1.0))
        log_SHW -= log_SHW.mean(axis=2, keepdims=True)
        maps_SHW = np.exp(log_SHW / (log_SHW.std(axis=2, keepdims=True) + 1e-6))
        cubes.write(Cube.of(f"jin2022/{video}", maps_SHW, "encoded tile sizes"))
    for video, moving_SHW in np.load(motion).items():
        maps_SHW = np.stack([soften(moving_HW.astype(float)) for moving_HW in moving_SHW])
        cubes.write(Cube.of(f"david2018/{video}", maps_SHW, "moving feature points"))


if __name__ == "__main__":
    main(*sys.argv[1:])
