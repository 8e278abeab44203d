"""Quality plans for the posts of a group that sent a ladder. They share a tiling.

Q posts · W windows · T tiles · L qualities
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from model.arrays import Floats, Ints
from model.tiles import frames, layouts
from model.tiles.plan import Plan, allocate, allocate_pairs
from service.api.schema import Ladder, Post, per_tile

# One window of a `Plan`.
WindowPlan: TypeAlias = tuple[list[int], float, bool, float]


def plan_each(share_QWT: Floats, posts: Sequence[Post]) -> list[list[WindowPlan]]:
    """Posts with the same ladder, as the viewers of one video have, are planned in one go."""
    windows = share_QWT.shape[1]
    alike: dict[tuple[Ladder | None, bool, bool], list[int]] = defaultdict(list)
    for index, post in enumerate(posts):
        alike[post.ladder, post.target is None, not post.sizes].append(index)
    plans: dict[int, list[WindowPlan]] = {}
    for rows in alike.values():
        plan = _plan_alike(share_QWT.take(rows, axis=0), [posts[row] for row in rows])
        by_window = list(zip(*(part.tolist() for part in plan), strict=True))
        for place, row in enumerate(rows):
            plans[row] = by_window[place * windows : (place + 1) * windows]
    return [plans[index] for index in range(len(posts))]


def _plan_alike(share_QWT: Floats, posts: Sequence[Post]) -> Plan:
    """One plan for all of the posts' windows, end to end."""
    first, (_, windows, tiles) = posts[0], share_QWT.shape
    ladder_TL, share_WT = _ladders(first.ladder), share_QWT.reshape(-1, tiles)
    budget_W = np.array([math.inf if p.budget is None else p.budget for p in posts]).repeat(windows)
    target_W = None if first.target is None else np.array([p.target for p in posts]).repeat(windows)
    cost_WTL = None
    if first.sizes:
        cost_WTL = np.concatenate([_costs(post, ladder_TL, tiles) for post in posts])
    if first.stereo == "mono":
        return allocate(share_WT, ladder_TL, budget_W, target_W, cost_WTL)
    twin_T = _other_eye(first.layout, first.frame)
    return allocate_pairs(twin_T, share_WT, ladder_TL, budget_W, target_W, cost_WTL)


def _costs(post: Post, ladder_TL: Floats, tiles: int) -> Floats:
    """[W, T, L] in bits a second: by the segments' sizes where given, and else by the ladder."""
    cost_WTL = np.empty((post.window_count, tiles, ladder_TL.shape[-1]))
    for cost_TL, sizes, (start, end) in zip(
        cost_WTL, post.sizes or (), post.windows or (), strict=True
    ):
        cost_TL[:] = ladder_TL if sizes is None else _padded(sizes) * 8 / (end - start)
    return cost_WTL


@lru_cache(maxsize=64)
def _ladders(ladder: Ladder) -> Floats:
    """[T or 1, L]"""
    return _padded(per_tile(ladder))


@lru_cache(maxsize=64)
def _other_eye(layout: layouts.Layout, frame: frames.Frame) -> Ints:
    return np.array(frames.other_eye(layouts.sides(layout), frame))


def _padded(lists: Sequence[Sequence[float]]) -> Floats:
    longest = max(map(len, lists))
    return np.array([[*values, *[np.nan] * (longest - len(values))] for values in lists])
