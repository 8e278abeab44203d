"""Replies as JSON, written for a whole group of posts at a time. `Reply` is their shape.

Tile values are most of a reply, so they are looked up as ready-made text, not formatted.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from operator import add

import numpy as np
import orjson

from model.arrays import Floats
from model.predictor import Answers
from model.tiles.layouts import Rectangles
from model.tiles.plan import Plan
from model.tiles.tiling import TilingKey
from service.api.schema import Post
from service.inference.plans import plan_each

_USED = (
    b'"motion"',
    b'"motion","content"',
    b'"motion","audience"',
    b'"motion","content","audience"',
)
_NUMPY = orjson.OPT_SERIALIZE_NUMPY
# A window is written as these labels, each followed by its value. The first closes the one before.
_LABELS = (b'},{"start":', b',"end":', b',"yaw":', b',"pitch":', b',"tiles":[', b"]")
_HEAD = b'{%b%b,"used":[%b],"history_s":%b,"windows":[{"start":'


def encode(
    answers: Answers, posts: Sequence[Post], history_s: Floats, model: str, degraded: bool
) -> list[bytes]:
    """A reply for each query of the group. `posts` and `history_s` cover the whole batch."""
    count, windows, _ = answers.tiles_QWT.shape
    asked = [posts[query] for query in answers.queries]
    numbers = np.concatenate([answers.windows_QW2, answers.direction_QW2], axis=-1)
    numbers[..., 2:] = np.rint(numbers[..., 2:] * 100) / 100
    texts, tiles = _texts(numbers), _tile_lists(answers.tiles_QWT, answers.tiling.key)
    plans, ends = [b""] * len(tiles), [b"}]}"] * count
    if answers.plan_tiles_QWT is not None:
        plans, ends = _plan_texts(plan_each(answers.plan_tiles_QWT, asked))

    step = 2 * len(_LABELS)
    pieces = [piece for label in _LABELS for piece in (label, b"")] * len(tiles)
    for place, values in enumerate([*(texts[field::4] for field in range(4)), tiles, plans]):
        pieces[2 * place + 1 :: step] = values

    fixed, width = _fixed_fields(model, answers.tiling.key, degraded), windows * step
    used = (answers.used_Q2 @ (1, 2)).tolist()
    lengths = _texts(np.rint(history_s.take(answers.queries) * 1000) / 1000)
    pieces[::width] = [
        _HEAD % (b"" if post.seq is None else b'"seq":%a,' % post.seq, fixed, _USED[inputs], length)
        for post, inputs, length in zip(asked, used, lengths, strict=True)
    ]
    pieces[width - 1 :: width] = map(add, pieces[width - 1 :: width], ends)
    return [b"".join(pieces[start : start + width]) for start in range(0, len(pieces), width)]


def _plan_texts(plans: Sequence[Plan]) -> tuple[list[bytes], list[bytes]]:
    """What each window gains, and how each reply then ends."""
    return [
        b',"quality":%b,"bitrate":%a' % (orjson.dumps(quality, option=_NUMPY), round(bitrate, 3))
        for plan in plans
        for quality, bitrate in zip(plan.quality_WT, plan.bitrate_W.tolist(), strict=True)
    ], [b'}],"over_budget":%b}' % orjson.dumps(bool(plan.over_budget_W[0])) for plan in plans]


def _texts(numbers: Floats) -> list[bytes]:
    return orjson.dumps(numbers.ravel(), option=_NUMPY)[1:-1].split(b",")


def _tile_lists(tiles_QWT: Floats, key: TilingKey) -> list[bytes]:
    # Kinds that sum to 1 are spread thinner, and need more digits to do so once rounded.
    decimals = 3 if key.kind == "visible" else 5
    steps = (tiles_QWT * 10**decimals + 0.5).astype(np.intp)
    text = _decimal_texts(decimals).take(steps, mode="clip").view(np.uint8)
    # Blank the trailing comma: numpy strips NUL bytes from fixed-width strings.
    text[..., -1] = 0
    lists: list[bytes] = text.view(f"S{text.shape[-1]}").ravel().tolist()
    return lists


@cache
def _decimal_texts(decimals: int) -> np.ndarray:
    """b"0.000,", b"0.001," and so on, up to 1."""
    digits = np.arange(10**decimals + 1)[:, None] // 10 ** np.arange(decimals, -1, -1) % 10
    text = np.insert(digits + ord("0"), [1, decimals + 1], [ord("."), ord(",")], axis=1)
    return text.astype(np.uint8).view(f"S{decimals + 3}").ravel()


@lru_cache(maxsize=256)
def _fixed_fields(model: str, key: TilingKey, degraded: bool) -> bytes:
    grid = None if key.layout == "cube" or isinstance(key.layout, Rectangles) else key.layout
    fields = {"model": model, "kind": key.kind, "grid": grid, "degraded": degraded}
    return orjson.dumps(fields)[1:-1]
