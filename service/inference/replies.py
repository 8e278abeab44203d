"""Replies as JSON, written for a group of posts at a time.

Tile values are most of a reply, so they are looked up as ready-made text, not formatted.
"""

from collections.abc import Sequence
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np
from msgspec import Raw, json

from model.arrays import Floats
from model.predictor import Answers
from model.tiles.tiling import Kind
from service.api.reply_schema import Input, Reply, Window
from service.api.schema import Post
from service.inference.plans import WindowPlan, plan_each

encode = json.Encoder().encode

# By whether there is content, and then whether there is an audience.
_USED: list[list[list[Input]]] = [
    [["motion"], ["motion", "audience"]],
    [["motion", "content"], ["motion", "content", "audience"]],
]


def begin(post: Post, model: str, history_s: float, degraded: bool) -> Reply:
    """The whole reply to a post that asks for no windows."""
    return Reply(
        seq=post.seq,
        model=model,
        kind=post.kind,
        grid=None if post.srd or post.cube else post.grid,
        degraded=degraded,
        used=[],
        history_s=round(history_s * 1000) / 1000,
        windows=[],
    )


def add_windows(answers: Answers, posts: Sequence[Post], replies: Sequence[Reply]) -> None:
    """`posts` and `replies` are those of the group, in its order."""
    direction_QW2 = np.rint(np.multiply(answers.direction_QW2, 100, dtype=np.float64)) / 100
    numbers_QW4 = np.concatenate([answers.windows_QW2, direction_QW2], axis=-1)
    for reply, numbers, (content, audience) in zip(
        replies, numbers_QW4.tolist(), answers.used_Q2.tolist(), strict=True
    ):
        reply.used, reply.windows = _USED[content][audience], list(starmap(Window, numbers))

    if any(post.tiles for post in posts):
        texts = iter(_tile_texts(answers.tiles_QWT, answers.tiling.key.kind))
        for post, reply in zip(posts, replies, strict=True):
            for window, text in zip(reply.windows, texts, strict=False):
                window.tiles = text if post.tiles else None

    if answers.plan_tiles_QWT is not None:
        plans = plan_each(answers.plan_tiles_QWT, posts)
        for post, reply, plan in zip(posts, replies, plans, strict=True):
            _add_plan(reply, plan, post.target is not None)


def _add_plan(reply: Reply, plan: Sequence[WindowPlan], has_target: bool) -> None:
    reply.over_budget = any(over for _, _, over, _ in plan)
    for window, (quality, bitrate, _, expected) in zip(reply.windows, plan, strict=True):
        window.quality, window.bitrate = quality, round(bitrate, 3)
        window.expected = round(expected, 4) if has_target else None


def _tile_texts(tiles_QWT: Floats, kind: Kind) -> list[Any]:
    """Each window's list of values, which the encoder will take as it is."""
    # Kinds that sum to 1 are spread thinner, and need more digits to do so once rounded.
    decimals = 3 if kind == "visible" else 5
    steps = (tiles_QWT * 10**decimals + 0.5).astype(np.intp)
    text = _decimal_texts(decimals).take(steps, mode="clip").view(np.uint8)
    text[..., -1] = ord("]")  # in place of the last comma
    return [Raw(b"[" + row) for row in text.view(f"V{text.shape[-1]}").ravel().tolist()]


@cache
def _decimal_texts(decimals: int) -> np.ndarray:
    """b"0.000,", b"0.001," and so on, up to 1."""
    digits = np.arange(10**decimals + 1)[:, None] // 10 ** np.arange(decimals, -1, -1) % 10
    text = np.insert(digits + ord("0"), [1, decimals + 1], [ord("."), ord(",")], axis=1)
    return text.astype(np.uint8).view(f"S{decimals + 3}").ravel()
