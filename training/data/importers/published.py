"""The layouts of two sets from MMSys 2017: Wu et al., and Corbillon et al."""

import configparser
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from model.errors import ForeviewError
from model.sphere import to_webxr, turn_right
from training.data.importers import columns, formats, poses
from training.data.importers.table import Table
from training.data.importers.timeline import Log

WU = {"t": "PlaybackTime"} | {part: f"UnitQuaternion.{part}" for part in "xyzw"}
_WU_VIDEOS = "conan1 skiing help conan2 surfing falluja cooking football rhinos"
_CORBILLON_FPS = {"diving": 29.97, "paris": 59.94, "venise": 25.0}
_LAYOUTS = re.compile(
    r"(?P<wu2017>/Experiment_([12])/(\d+)/video_([0-8])\.(?i:csv))$"
    r"|(?P<corbillon2017>/(?P<viewer>[^/]+)/test(?P<test>\d+)/(?P<video>[^/]+)/(?P=video)_0\.txt)$"
)


def full_path(path: Path) -> str:
    """With links left as they are: the names are in the path that the user sees."""
    return Path(os.path.normpath(path.absolute())).as_posix()


def layout(path: Path) -> re.Match[str] | None:
    """Its `lastgroup` is the set's name."""
    return _LAYOUTS.search(full_path(path))


def read(table: Table, place: re.Match[str]) -> Log:
    header = None if place["wu2017"] else "clock,frame,w,x,y,z"
    table.settings = replace(table.settings, column=WU, header=header)
    return (_corbillon if header else _wu)(formats.load(table), place)


def _wu(table: Table, place: re.Match[str]) -> Log:
    names = [column.name for column in columns.require(table, [*WU])]
    numbers = table.numbers(*names)
    t, xyzw = numbers[:, 0], poses.unit(table, numbers[:, 1:], names[-1])
    # About ten seconds of rows. A later step back is not the player starting up.
    early = np.flatnonzero(table.kept)[:900]
    start = early[1:][np.diff(t[early]) < 0].max(initial=0)
    table.leave_out(np.arange(len(t)) < start, "rows from before the video started")
    experiment, viewer, number = map(int, place.group(2, 3, 4))
    # The second experiment numbers nine other videos in the same way.
    video = _WU_VIDEOS.split()[number] if experiment == 1 else f"experiment2-{number}"
    xyzw = turn_right(to_webxr(xyzw, "unity"), 90)
    return Log(table, [*map(table.repeat, (video, f"u{viewer:02}", ""))], t, xyzw)


def _corbillon(table: Table, place: re.Match[str]) -> Log:
    numbers = table.numbers("frame", "x", "y", "z", "w")
    # Until the tracker answers, the player logs a pose that is exactly level.
    table.leave_out(np.logical_and.accumulate((numbers[:, 1:3] == 0).all(-1)), "placeholder poses")
    # The head looks along its own -X, and the frame's centre is the world's +X.
    xyzw = turn_right(to_webxr(poses.unit(table, numbers[:, 1:], "w"), "y,z,-x"), 180)
    ini = Path(place.string).parents[1] / f"{place['video']}.ini"
    config = configparser.ConfigParser(interpolation=None)
    try:
        config.read_string(ini.read_text("utf-8-sig"))
        start_s = config.getfloat(config.get("Config", "textureConfig"), "startOffsetInSecond")
    except (OSError, ValueError, configparser.Error) as error:
        raise ForeviewError(f"{ini} should give startOffsetInSecond: {error}") from None
    video = place["video"].partition("-")[0].lower()
    t = numbers[:, 0] / _CORBILLON_FPS.get(video, 30.0) + start_s
    return Log(table, [*map(table.repeat, (video, place["viewer"], place["test"]))], t, xyzw)
