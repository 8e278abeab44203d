"""The layout of Corbillon, De Simone and Simon, MMSys 2017."""

import configparser
import re
from pathlib import Path

import numpy as np

from model.errors import ForeviewError
from training.data.importers.formats import read_table
from training.data.importers.log import Log, unit_quaternions
from training.data.importers.report import Report
from training.data.importers.rotations import about_vertical, compose
from training.data.importers.settings import Settings

SET = "corbillon2017"
LAYOUT = re.compile(r"/(?P<viewer>[^/]+)/test(?P<test>\d+)/(?P<video>[^/]+)/(?P=video)_0\.txt$")
_FPS = {"diving": 29.97, "paris": 59.94, "venise": 25.0}


def read(path: Path, place: re.Match[str], settings: Settings, report: Report) -> Log:
    table = read_table(path, settings, report, header="clock,frame,w,x,y,z")
    numbers = table.numbers("frame", "x", "y", "z", "w")
    # Until the tracker answers, the player logs a pose that is exactly level.
    placeholder = np.logical_and.accumulate((numbers[:, 1:3] == 0).all(-1))
    table.leave_out(placeholder, "placeholder poses")
    x, y, z, w = unit_quaternions(table, numbers[:, 1:], "w").T
    # Right is -Y, up is +Z and the frame's centre is +X, but the head looks along its own -X.
    xyzw = compose(np.stack([-y, z, -x, w], axis=-1), about_vertical(180))

    video = place["video"].partition("-")[0].lower()
    ini = Path(place.string).parents[1] / f"{place['video']}.ini"
    t = numbers[:, 0] / _FPS.get(video, 30.0) + _start_s(ini)
    return Log.of(table, video, place["viewer"], t, xyzw, place["test"])


def _start_s(path: Path) -> float:
    config = configparser.ConfigParser(interpolation=None)
    try:
        config.read_string(path.read_text("utf-8-sig"))
        return config.getfloat(config.get("Config", "textureConfig"), "startOffsetInSecond")
    except (OSError, ValueError, configparser.Error) as error:
        raise ForeviewError(
            f"{path} should give startOffsetInSecond, where its log starts in the video: {error}"
        ) from None
