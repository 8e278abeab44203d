"""Every baseline, by the name that tables give it."""

import logging
from collections.abc import Sequence
from pathlib import Path

from model.formats.trace import Video
from training.evaluation.baselines.cluster import cluster
from training.evaluation.baselines.panosalnet import PanoSalNet, training_cases
from training.evaluation.baselines.parima import Parima
from training.evaluation.baselines.tracks import read_tracks
from training.evaluation.baselines.velocity import damped_velocity
from training.evaluation.forecasts import still
from training.evaluation.protocol import Forecaster

log = logging.getLogger("foreview.training")


def baselines(
    unscored: Sequence[Video],
    cache: Path = Path("runs/baselines"),
    objects: Path | None = None,
    lstm: bool = True,
) -> dict[str, Forecaster]:
    """The LSTM trains on `unscored`, less any test videos, and keeps its weights in `cache`."""
    found: dict[str, Forecaster] = {
        "still": still,
        "damped velocity": damped_velocity,
        "PARIMA": Parima(read_tracks(objects) if objects else {}),
        "Cluster": cluster,
    }
    if lstm and training_cases(unscored):
        return found | {"PanoSalNet's LSTM": PanoSalNet.trained(unscored, cache)}
    need = "videos to train on that are not scored" if lstm else "the default --grid and --fov"
    log.warning("PanoSalNet's LSTM is left out: it needs %s", need)
    return found
