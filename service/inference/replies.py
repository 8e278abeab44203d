"""Replies as JSON, written for a whole group of posts at a time. `Reply` is their shape.

Tile values are most of a reply, so they are looked up as ready-made text, not formatted.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product
from operator import add

import numpy as np
import orjson

from model.arrays import Floats
from model.predictor import Answers
from model.tiles.plan import Plan
from model.tiles.tiling import Kind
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
_HEAD = b'{%b%b,"used":[%b],"history_s":%b,"windows":[%b'
# Among a window's labels and values, the places of those that `tiles: false` leaves out.
_TILE_PIECES = (8, 9, 10)


def encode(
    answers: Answers, posts: Sequence[Post], history_s: Floats, model: str, degraded: bool
) -> list[bytes]:
    """A reply for each query of the group. `posts` and `history_s` cover the whole batch."""
    count, windows, _ = answers.tiles_QWT.shape
    asked = [posts[query] for query in answers.queries]
    numbers = np.concatenate([answers.windows_QW2, answers.direction_QW2], axis=-1)
    numbers[..., 2:] = np.rint(numbers[..., 2:] * 100) / 100
    texts = _texts(numbers)
    tiles = plans = [b""] * (count * windows)
    ends = [b"}]}"] * count
    declined = [place for place, post in enumerate(asked) if not post.tiles]
    if len(declined) < count:
        tiles = _tile_lists(answers.tiles_QWT, answers.tiling.key.kind)
    if answers.plan_tiles_QWT is not None:
        plans, ends = _plan_texts(plan_each(answers.plan_tiles_QWT, asked), asked)

    step = 2 * len(_LABELS)
    pieces = [piece for label in _LABELS for piece in (label, b"")] * len(tiles)
    for place, values in enumerate([*(texts[field::4] for field in range(4)), tiles, plans]):
        pieces[2 * place + 1 :: step] = values

    width = windows * step
    for place, piece in product(declined, _TILE_PIECES):
        pieces[place * width + piece : (place + 1) * width : step] = [b""] * windows

    used = (answers.used_Q2 @ (1, 2)).tolist()
    lengths = _texts(np.rint(history_s.take(answers.queries) * 1000) / 1000)
    pieces[::width] = [
        _HEAD % (*_opening(post, model, degraded), _USED[inputs], length, b'{"start":')
        for post, inputs, length in zip(asked, used, lengths, strict=True)
    ]
    pieces[width - 1 :: width] = map(add, pieces[width - 1 :: width], ends)
    return [b"".join(pieces[start : start + width]) for start in range(0, len(pieces), width)]


def encode_empty(post: Post, history_s: float, model: str, degraded: bool) -> bytes:
    """The reply to a post that asks for no windows."""
    return _HEAD % (*_opening(post, model, degraded), b"", b"%a" % round(history_s, 3), b"]}")


def _opening(post: Post, model: str, degraded: bool) -> tuple[bytes, bytes]:
    seq = b"" if post.seq is None else b'"seq":%a,' % post.seq
    grid = None if post.srd or post.cube else post.grid
    return seq, _fixed_fields(model, post.kind, grid, degraded)


def _plan_texts(plans: Sequence[Plan], posts: Sequence[Post]) -> tuple[list[bytes], list[bytes]]:
    """What each window gains, and how each reply then ends."""
    windows, ends = [], []
    for plan, post in zip(plans, posts, strict=True):
        numbers = plan.quality_WT.tolist(), plan.bitrate_W.tolist(), plan.expected_W.tolist()
        for quality, bitrate, expected in zip(*numbers, strict=True):
            text = b',"quality":%b,"bitrate":%a' % (orjson.dumps(quality), round(bitrate, 3))
            windows.append(
                text if post.target is None else b'%b,"expected":%.4f' % (text, expected)
            )
        ends.append(b'}],"over_budget":%b}' % orjson.dumps(any(plan.over_budget_W.tolist())))
    return windows, ends


def _texts(numbers: Floats) -> list[bytes]:
    return orjson.dumps(numbers.ravel(), option=_NUMPY)[1:-1].split(b",")


def _tile_lists(tiles_QWT: Floats, kind: Kind) -> list[bytes]:
    # Kinds that sum to 1 are spread thinner, and need more digits to do so once rounded.
    decimals = 3 if kind == "visible" else 5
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
def _fixed_fields(model: str, kind: Kind, grid: tuple[int, int] | None, degraded: bool) -> bytes:
    return orjson.dumps({"model": model, "kind": kind, "grid": grid, "degraded": degraded})[1:-1]
