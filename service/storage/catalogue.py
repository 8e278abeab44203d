"""What is stored for a video, as the commands and the admin API tell it."""

from PIL.Image import Image
from pydantic import BaseModel, Field

from model.features import audience
from service.ingest.sheet import contact_sheet
from service.storage.audiences import Audiences
from service.storage.cubes import Cubes
from service.storage.database import Database


class VideoFacts(BaseModel):
    """How much saliency a video has."""

    video: str
    content_s: int = Field(default=0, description="Seconds of content saliency.")
    source: str | None = Field(default=None, description="What the cube was made from.")
    audience_s: int = Field(default=0, description="Seconds with enough viewers to be used.")
    viewers: int = Field(default=0, description="The most in any of them.")


def survey(database: Database) -> list[VideoFacts]:
    """Every video with a cube or an audience."""
    facts = {
        video: VideoFacts(video=video, content_s=seconds, source=source)
        for video, (seconds, source) in Cubes(database).survey().items()
    }
    for video, (seconds, viewers) in Audiences(database).survey().items():
        found = facts.setdefault(video, VideoFacts(video=video))
        found.audience_s, found.viewers = seconds, viewers
    return [facts[video] for video in sorted(facts)]


class StoredVideo:
    """One video's cube and audience. Seconds with too few viewers are left out."""

    def __init__(self, database: Database, video: str) -> None:
        self.video, self.cube = video, Cubes(database).read(video)
        maps = Audiences(database).read(video)
        sums_SC = audience.as_array(maps.values())
        viewers_S = audience.viewers(sums_SC)
        self.audience = {
            second: sums.reshape(audience.ROWS, audience.COLUMNS)
            for second, sums, viewers in zip(maps, sums_SC, viewers_S, strict=True)
            if viewers >= audience.MIN_VIEWERS
        }
        self._most_viewers = int(viewers_S.max()) if self.audience else 0

    def __bool__(self) -> bool:
        return bool(self.cube or self.audience)

    def facts(self) -> VideoFacts:
        return VideoFacts(
            video=self.video,
            content_s=self.cube.info.seconds if self.cube else 0,
            source=self.cube.info.source if self.cube else None,
            audience_s=len(self.audience),
            viewers=self._most_viewers,
        )

    def picture(self) -> Image:
        content = dict(enumerate(self.cube.maps_SHW)) if self.cube else {}
        channels = {"content": content, "audience": self.audience}
        return contact_sheet({title: maps for title, maps in channels.items() if maps})
