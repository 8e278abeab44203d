"""What the data folder holds for a video, as the commands and the admin API tell it."""

from pathlib import Path

import numpy as np
from PIL.Image import Image
from pydantic import BaseModel, Field

from model.arrays import Ints
from model.features import audience
from model.formats.cube import Cube, CubeFolder
from service.ingest.sheet import contact_sheet
from service.storage.archive import Archive


class VideoFacts(BaseModel):
    video: str
    content_s: int = Field(default=0, description="Seconds of content saliency.")
    source: str | None = Field(default=None, description="What the cube was made from.")
    audience_s: int = Field(default=0, description="Seconds with enough viewers to be used.")
    viewers: int = Field(default=0, description="The most in any of them.")


def survey(data: Path) -> tuple[list[VideoFacts], dict[Path, str]]:
    """Every video with a cube or an audience; and the files that could not be read."""
    cubes, unreadable = CubeFolder(data).survey()
    facts = {
        c.video: VideoFacts(video=c.video, content_s=c.seconds, source=c.source) for c in cubes
    }
    for video, (seconds, viewers) in Archive(data).survey().items():
        found = facts.setdefault(video, VideoFacts(video=video))
        found.audience_s, found.viewers = seconds, viewers
    return [facts[video] for video in sorted(facts)], unreadable


class Holdings:
    """One video's cube and audience. Seconds with too few viewers are left out."""

    def __init__(self, data: Path, video: str) -> None:
        self.video = video
        self.cube: Cube | None = CubeFolder(data).read(video)
        maps = Archive(data).read(video).maps
        self.audience: dict[int, Ints] = {
            second: sums.reshape(audience.ROWS, audience.COLUMNS)
            for second, sums in zip(maps, audience.as_array(maps.values()), strict=True)
            if audience.viewers(sums) >= audience.MIN_VIEWERS
        }

    def __bool__(self) -> bool:
        return bool(self.cube or self.audience)

    def facts(self) -> VideoFacts:
        return VideoFacts(
            video=self.video,
            content_s=self.cube.info.seconds if self.cube else 0,
            source=self.cube.info.source if self.cube else None,
            audience_s=len(self.audience),
            viewers=max(
                (int(audience.viewers(np.ravel(m))) for m in self.audience.values()), default=0
            ),
        )

    def picture(self) -> Image:
        content = dict(enumerate(self.cube.maps_SHW)) if self.cube else {}
        channels = {"content": content, "audience": self.audience}
        return contact_sheet({title: maps for title, maps in channels.items() if maps})
