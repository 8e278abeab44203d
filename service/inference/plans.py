"""Quality plans for the posts of a group that sent a ladder."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from model.arrays import Floats
from model.tiles.plan import Plan, allocate
from service.api.schema import Ladder, Post, per_tile


def plan_each(share_QWT: Floats, posts: Sequence[Post]) -> list[Plan]:
    """Posts with the same ladder, as the viewers of one video have, are planned in one go."""
    _, windows, tiles = share_QWT.shape
    alike: dict[Ladder, list[int]] = defaultdict(list)
    for index, post in enumerate(posts):
        alike[post.ladder or ()].append(index)
    plans: dict[int, Plan] = {}
    for ladder, rows in alike.items():
        budget_W = np.repeat([posts[row].budget or 0.0 for row in rows], windows)
        plan = allocate(share_QWT[rows].reshape(-1, tiles), _padded(ladder), budget_W)
        for place, row in enumerate(rows):
            plans[row] = Plan._make(part[place * windows : (place + 1) * windows] for part in plan)
    return [plans[index] for index in range(len(posts))]


@lru_cache(maxsize=64)
def _padded(ladder: Ladder) -> Floats:
    """[tile or 1, quality]"""
    rungs = per_tile(ladder)
    longest = max(map(len, rungs))
    return np.array([[*rates, *[np.nan] * (longest - len(rates))] for rates in rungs])
