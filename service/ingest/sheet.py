"""A contact sheet: a picture of maps over time."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from model.arrays import Floats, Ints

_MOST_MAPS, _ACROSS = 48, 6
_WIDTH, _HEIGHT, _GAP, _LINE = 192, 96, 8, 18


def contact_sheet(channels: Mapping[str, Mapping[int, Floats | Ints]]) -> Image.Image:
    """Under each title, that channel's 2-D maps by second. A long one is sampled evenly."""
    blocks = [_block(title, maps) for title, maps in channels.items()]
    sheet = _blank(sum(block.height for block in blocks))
    top = 0
    for block in blocks:
        sheet.paste(block, (0, top))
        top += block.height
    return sheet


def _block(title: str, maps: Mapping[int, Floats | Ints]) -> Image.Image:
    seconds = sorted(maps)
    picks = np.linspace(0, len(seconds) - 1, min(len(seconds), _MOST_MAPS)).round().astype(int)
    head, pitch = _GAP + _LINE, _HEIGHT + _LINE + _GAP
    block = _blank(head + -(-len(picks) // _ACROSS) * pitch)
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


def _blank(height: int) -> Image.Image:
    return Image.new("RGB", (_GAP + _ACROSS * (_WIDTH + _GAP), height), "white")


def _heat(map_HW: Floats | Ints) -> Image.Image:
    grey = Image.fromarray(np.rint(map_HW / (map_HW.max() or 1) * 255).astype(np.uint8))
    grey = grey.resize((_WIDTH, _HEIGHT), Image.Resampling.NEAREST)
    return ImageOps.colorize(grey, black="#000004", mid="#bc3754", white="#fcffa4")
