"""Object tracks for PARIMA: a CSV of `video,obj,t,u,v`, from the frame's top left, from 0 to 1.

R rows · N seconds · O objects
"""

import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from model.arrays import Floats, Ints
from model.errors import ForeviewError


class _Row(BaseModel, allow_inf_nan=False):
    """Where one object's centre is at one time."""

    video: str
    obj: str
    t: float
    u: float = Field(ge=0, le=1)
    v: float = Field(ge=0, le=1)


class Tracks(NamedTuple):
    """The sightings of one video's objects."""

    second_R: Floats
    object_R: Ints
    angles_R2: Floats

    def at(self, second_N: Ints) -> Floats:
        """[N, O, (yaw, pitch)] of the objects seen in these consecutive seconds; NaN while away."""
        seen_R = np.isin(self.second_R, second_N)
        objects, column = np.unique(self.object_R[seen_R], return_inverse=True)
        angles_NO2 = np.full((len(second_N), len(objects), 2), np.nan)
        angles_NO2[second_N.searchsorted(self.second_R[seen_R]), column] = self.angles_R2[seen_R]
        return angles_NO2


def read_tracks(path: Path) -> dict[str, Tracks]:
    """By the name that the file gives each video: `video`, or `set/video`."""
    videos: dict[str, list[_Row]] = defaultdict(list)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in (reader := csv.DictReader(file, skipinitialspace=True)):
                sighting = _Row.model_validate(row)
                videos[sighting.video].append(sighting)
    except ValidationError as error:
        raise ForeviewError.invalid(f"{path}, line {reader.line_num}", error) from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise ForeviewError(f"{path} is not a CSV file in UTF-8: {error}") from None
    if not videos:
        raise ForeviewError(f"{path} holds no rows of video,obj,t,u,v")
    return {
        video: Tracks(
            np.rint([row.t for row in rows]),
            np.unique([row.obj for row in rows], return_inverse=True)[1],
            np.array([(360 * row.u - 180, 90 - 180 * row.v) for row in rows]),
        )
        for video, rows in videos.items()
    }
