"""What a post will cost. Costly posts have a queue and a thread of their own."""

import math

from model.tiles.windows import DEFAULT_INSTANTS, instants_for
from service.api.schema import Post, per_tile

# In ordinary posts. Players' tilings, windows and ladders stay well under this.
MAX_ORDINARY_COST = 8

# Microseconds, fitted to the stages' times on one core.
_POST_US = 100
_POSE_US = 0.5
_INSTANT_US = 1.5  # the mixture's integral, for each instant of each window
_FAR_INSTANT_US = 3  # looking up maps that the network has not read
_TILE_US = 0.2  # reading the tiling's matrix
_VALUE_US = 0.03
_PLAN_STEP_US = 0.12  # for each quality of each tile of each window
_CAPPED_STEP_US = 0.1  # more, where a budget may cut a target short
_SIZED_STEP_US = 0.2  # more, for reading and ranking the segments' own sizes
_HORIZON_S = 5


def cost(post: Post, tiles: int) -> int:
    """In ordinary posts: those of a few poses, five windows and 16×9 tiles."""
    windows, instants, instant_us = post.window_count, DEFAULT_INSTANTS, _INSTANT_US
    if post.windows:
        instants = instants_for(post.windows)
        if max(end for _, end in post.windows) - post.position > _HORIZON_S * (post.rate or 1):
            instant_us += _FAR_INSTANT_US
    time_us = windows * instants * instant_us + tiles * (_TILE_US + windows * _VALUE_US)
    if post.ladder:
        # A plan needs the tiles' shares too, whatever kind is asked.
        qualities = max(map(len, per_tile(post.ladder)))
        capped = post.target is not None and post.budget is not None
        step_us = _PLAN_STEP_US + _CAPPED_STEP_US * capped + _SIZED_STEP_US * bool(post.sizes)
        time_us = 2 * time_us + windows * tiles * qualities * step_us
    return math.ceil((time_us + len(post.poses) * _POSE_US) / _POST_US)
