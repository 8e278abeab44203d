"""A made-up 360° video: fine detail to show a tile's quality, and labels to show its yaw."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import cycle

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from examples.encoder import SAMPLE_RATE

_LAP_S = 30


def frames(width: int, fps: int, seconds: int) -> Iterator[av.VideoFrame]:
    """A ball circles the viewer, in front of a chequered wall."""
    wall, radius = _wall(width), width / 60
    for index in range(seconds * fps):
        picture, time_s = wall.copy(), index / fps
        x = width * ((0.5 + time_s / _LAP_S) % 1)
        y = width * (0.25 - 0.03 * float(np.sin(time_s)))
        for seam in (-width, 0, width):
            ImageDraw.Draw(picture).circle((x + seam, y), radius, "white", "black", width // 640)
        frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
        yield frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")


def sound() -> Iterator[av.AudioFrame]:
    """A soft chime at each whole second, without end."""
    time_s = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    chime = 0.1 * np.sin(2 * np.pi * 440 * time_s) * np.exp(-6 * time_s)
    tenths = np.split(np.array([chime, chime], np.float32), 10, axis=1)
    for index, tenth in enumerate(cycle(tenths)):
        samples = av.AudioFrame.from_ndarray(tenth.copy(), format="fltp", layout="stereo")
        samples.sample_rate, samples.time_base = SAMPLE_RATE, Fraction(1, SAMPLE_RATE)
        samples.pts = index * samples.samples
        yield samples


def _wall(width: int) -> Image.Image:
    y, x = np.mgrid[: width // 2, :width] / width
    squares = ((x * 144).astype(int) + (y * 144).astype(int)) % 2
    hsv = np.stack([x * 255, np.full_like(x, 150), 190 - 200 * y + 30 * squares], axis=-1)
    wall = Image.frombytes("HSV", (width, width // 2), hsv.astype(np.uint8).tobytes())
    wall = wall.convert("RGB")
    draw, font = ImageDraw.Draw(wall), ImageFont.load_default(max(width // 70, 8))
    for yaw in range(-180, 181, 30):
        for pitch in (-30, 0, 30):
            place = width * (0.5 + yaw / 360), width * (0.25 - pitch / 360)
            draw.text(place, f"{yaw}, {pitch}", "white", font, anchor="mm")
    return wall
