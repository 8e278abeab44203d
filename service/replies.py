"""Replies as JSON, written for a whole group of posts at a time. `schema.Reply` is their shape.

Tile values are most of a reply, so they are looked up as ready-made text, not formatted.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import orjson

from model.arrays import Floats
from model.layouts import Rectangles
from model.predictor import Answers
from model.tiling import TilingKey
from service.plans import plan_each
from service.schema import Post

_USED = (
    b'"motion"',
    b'"motion","content"',
    b'"motion","audience"',
    b'"motion","content","audience"',
)
_NUMPY = orjson.OPT_SERIALIZE_NUMPY
_WINDOW = b'{"start":%b,"end":%b,"yaw":%b,"pitch":%b,"tiles":[%b]%b}'
_WINDOW_FIELDS = _WINDOW.count(b"%")


def encode(
    answers: Answers, posts: Sequence[Post], history_s: Floats, model: str, degraded: bool
) -> list[bytes]:
    """A reply for each query of the group. `posts` and `history_s` cover the whole batch."""
    count, windows, _ = answers.tiles_QWT.shape
    numbers = np.concatenate([answers.windows_QW2, answers.direction_QW2], axis=-1)
    numbers[..., 2:] = np.rint(numbers[..., 2:] * 100) / 100
    texts = _texts(numbers)
    fields: list[bytes] = [b""] * (count * windows * _WINDOW_FIELDS)
    for field in range(4):
        fields[field::_WINDOW_FIELDS] = texts[field::4]
    fields[4::_WINDOW_FIELDS] = _tile_lists(answers.tiles_QWT, answers.tiling.key)

    verdicts = [b""] * count
    if answers.plan_tiles_QWT is not None:
        plans = plan_each(answers.plan_tiles_QWT, [posts[query] for query in answers.queries])
        fields[5::_WINDOW_FIELDS] = [
            b',"quality":%b,"bitrate":%a'
            % (orjson.dumps(quality, option=_NUMPY), round(bitrate, 3))
            for plan in plans
            for quality, bitrate in zip(plan.quality_WT, plan.bitrate_W.tolist(), strict=True)
        ]
        verdicts = [b',"over_budget":' + orjson.dumps(bool(p.over_budget_W[0])) for p in plans]

    template = _template(model, answers.tiling.key, windows, degraded)
    width = windows * _WINDOW_FIELDS
    lengths = _texts(np.rint(history_s * 1000) / 1000)
    return [
        template
        % (
            b"" if (seq := posts[query].seq) is None else b'"seq":%a,' % seq,
            _USED[content + 2 * audience],
            lengths[query],
            *fields[row * width : (row + 1) * width],
            verdicts[row],
        )
        for row, (query, (content, audience)) in enumerate(
            zip(answers.queries, answers.used_Q2.tolist(), strict=True)
        )
    ]


def _texts(numbers: Floats) -> list[bytes]:
    return orjson.dumps(numbers.ravel(), option=_NUMPY)[1:-1].split(b",")


def _tile_lists(tiles_QWT: Floats, key: TilingKey) -> list[bytes]:
    # Kinds that sum to 1 are spread thinner, and need more digits to do so once rounded.
    decimals = 3 if key.kind == "visible" else 5
    steps = (tiles_QWT * 10**decimals + 0.5).astype(np.intp)
    text = _decimal_texts(decimals).take(steps, mode="clip").view(np.uint8)
    text[..., -1] = 0  # the last comma; numpy drops a trailing nought
    lists: list[bytes] = text.view(f"S{text.shape[-1]}").ravel().tolist()
    return lists


@cache
def _decimal_texts(decimals: int) -> np.ndarray:
    """b"0.000,", b"0.001," and so on, up to 1."""
    digits = np.arange(10**decimals + 1)[:, None] // 10 ** np.arange(decimals, -1, -1) % 10
    text = np.insert(digits + ord("0"), [1, decimals + 1], [ord("."), ord(",")], axis=1)
    return text.astype(np.uint8).view(f"S{decimals + 3}").ravel()


@lru_cache(maxsize=256)
def _template(model: str, key: TilingKey, windows: int, degraded: bool) -> bytes:
    grid = None if key.layout == "cube" or isinstance(key.layout, Rectangles) else key.layout
    fixed = orjson.dumps({"model": model, "kind": key.kind, "grid": grid, "degraded": degraded})
    return b'{%%b%b,"used":[%%b],"history_s":%%b,"windows":[%b]%%b}' % (
        fixed[1:-1].replace(b"%", b"%%"),
        b",".join([_WINDOW] * windows),
    )
