"""Made-up counts, and what became of them."""

import numpy as np

from model.features import audience
from service.storage.audiences import Audiences, Counts


def counts(number, looks, writer="a"):
    """`looks` maps videos to seconds; a second given twice is two viewers."""
    seconds = [(video, second) for video, own in looks.items() for second in own]
    return Counts(writer, number, seconds, np.full(len(seconds), 4000))


def viewers(maps):
    return dict(zip(maps, audience.viewers(audience.as_array(maps.values())).tolist(), strict=True))


def stored(database, video):
    """The video's viewers by second."""
    return viewers(Audiences(database).read(video))
