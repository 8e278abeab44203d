"""Each prediction of an evaluation as a row of a Parquet file."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from model.arrays import Floats
from model.formats.atomic import atomic_write
from model.sphere import wrap
from training.evaluation.evaluate import Listener
from training.evaluation.protocol import DIRECTION_S, NEAR_S, Case, Forecast

_NAMES = ("set", "video", "viewer", "predictor")
_AT = [f"{s:.0f}s" for s in DIRECTION_S]
_SECONDS = [f"{s + 1:.0f}" for s in NEAR_S]
# Each kind of number, and the suffixes of its columns.
_NUMBERS = {
    "yaw": _AT, "pitch": _AT, "true_yaw": _AT, "true_pitch": _AT, "degrees": _AT,
    "missed": _SECONDS,
}  # fmt: skip
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in _NAMES]
    + [("t", pa.int64()), ("accuracy", pa.float32())]
    + [(f"{kind}_{end}", pa.float32()) for kind, ends in _NUMBERS.items() for end in ends]
    + [(f"visible_{second}", pa.list_(pa.float32())) for second in _SECONDS],
    {"foreview.predictions.version": "1"},
)


@contextmanager
def prediction_writer(path: Path) -> Iterator[Listener]:
    """Rows are written as they come. The file appears only if the evaluation finishes."""
    with atomic_write(path) as file, pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        yield lambda *heard: writer.write_table(_rows(*heard))


def _rows(case: Case, predictor: str, forecast: Forecast, scores: Mapping[str, Floats]) -> pa.Table:
    count, names = (
        len(case.second_N),
        (case.video.set, case.video.name, case.trace.viewer, predictor),
    )
    yaw_N3, pitch_N3 = np.moveaxis(forecast.direction_N32, -1, 0)
    true_yaw_N3, true_pitch_N3 = case.truth(DIRECTION_S)
    numbers = (
        wrap(yaw_N3),
        pitch_N3,
        wrap(true_yaw_N3),
        true_pitch_N3,
        scores["degrees"],
        scores["missed"],
    )
    columns: list[object] = [[name] * count for name in names]
    columns += [case.second_N, scores["accuracy"], *(c for kind in numbers for c in kind.T)]
    for second in range(len(NEAR_S)):
        visible_N5T = forecast.visible_N5T
        columns.append(
            [None] * count if visible_N5T is None else list(visible_N5T[:, second].round(3))
        )
    return pa.table(columns, _SCHEMA.names).cast(_SCHEMA)
