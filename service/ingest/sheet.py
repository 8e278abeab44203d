"""A contact sheet: a picture of maps over time."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from model.arrays import Floats, Ints

_MOST_MAPS, _ACROSS = 48, 6
_WIDTH, _HEIGHT, _GAP, _LINE = 192, 96, 8, 18


def contact_sheet(channels: Mapping[str, Mapping[int, Floats | Ints]]) -> Image.Image:
    """Under each title, that channel's 2-D maps by second. A long one is sampled evenly."""
    return Image.fromarray(np.vstack([np.asarray(_block(*each)) for each in channels.items()]))


def _block(title: str, maps: Mapping[int, Floats | Ints]) -> Image.Image:
    seconds = sorted(maps)
    picks = np.linspace(0, len(seconds) - 1, min(len(seconds), _MOST_MAPS)).round().astype(int)
    head, pitch = _GAP + _LINE, _HEIGHT + _LINE + _GAP
    size = _GAP + _ACROSS * (_WIDTH + _GAP), head + -(-len(picks) // _ACROSS) * pitch
    block = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(block)
    draw.text(
        (_GAP, _GAP // 2), f"{title}: {len(picks)} of {len(seconds)} maps", "black", font_size=14
    )
    for place, pick in enumerate(picks):
        row, column = divmod(place, _ACROSS)
        left, top = _GAP + column * (_WIDTH + _GAP), head + row * pitch
        block.paste(_heat(maps[seconds[pick]]), (left, top))
        draw.text((left, top + _HEIGHT + 2), f"{seconds[pick]} s", "black", font_size=12)
    return block


def _heat(map_HW: Floats | Ints) -> Image.Image:
    grey = Image.fromarray(np.rint(map_HW / (map_HW.max() or 1) * 255).astype(np.uint8))
    grey = grey.resize((_WIDTH, _HEIGHT), Image.Resampling.NEAREST)
    return ImageOps.colorize(grey, black="#000004", mid="#bc3754", white="#fcffa4")
