"""The layout of Wu, Tan, Wang and Yang, MMSys 2017."""

import re
from pathlib import Path

import numpy as np

from model.sphere import to_webxr
from training.data.importers import columns
from training.data.importers.formats import read_table
from training.data.importers.log import Log, unit_quaternions
from training.data.importers.report import Report
from training.data.importers.rotations import about_vertical, compose
from training.data.importers.settings import Settings

SET = "wu2017"
LAYOUT = re.compile(r"/Experiment_([12])/(\d+)/video_([0-8])\.(?i:csv)$")
COLUMNS = {"t": "PlaybackTime"} | {part: f"UnitQuaternion.{part}" for part in "xyzw"}
_VIDEOS = (
    "conan1", "skiing", "help", "conan2", "surfing", "falluja", "cooking", "football", "rhinos",
)  # fmt: skip
_IDENTITY_YAW_DEG = 90
# About ten seconds. A later step back is not the player starting up.
_STARTUP_ROWS = 900


def read(path: Path, place: re.Match[str], settings: Settings, report: Report) -> Log:
    table = read_table(path, settings, report)
    found = (columns.find(field, table.cells.column_names, COLUMNS, path) for field in COLUMNS)
    names = [column.name for column in found if column]
    numbers = table.numbers(*names)
    t, xyzw = numbers[:, 0], unit_quaternions(table, numbers[:, 1:], names[-1])

    early = np.flatnonzero(table.kept)[:_STARTUP_ROWS]
    start = early[1:][np.diff(t[early]) < 0].max(initial=0)
    table.leave_out(np.arange(len(t)) < start, "rows from before the video started")

    experiment, viewer, number = map(int, place.groups())
    # The second experiment numbers nine other videos in the same way.
    video = _VIDEOS[number] if experiment == 1 else f"experiment2-{number}"
    xyzw = compose(about_vertical(_IDENTITY_YAW_DEG), to_webxr(xyzw, "unity"))
    return Log.of(table, video, f"u{viewer:02}", t, xyzw)
