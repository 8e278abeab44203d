"""Generated 360° footage whose every part shows its frame's number, and whether it is sharp."""

from fractions import Fraction

import av
import numpy as np

WIDTH, HEIGHT, FPS = 480, 240, 10
# Brightness steps through these levels, frame by frame, under a check that only a tile resolves.
LEVELS, CHECK = 70 + 16 * np.arange(8), 30
NORTH, SOUTH = (150, 110), (110, 150)  # Cb and Cr: blue above the horizon, and red below


def picture(index):
    """[row, column, (Y, Cb, Cr)]"""
    y, x = np.mgrid[:HEIGHT, :WIDTH]
    brightness = LEVELS[index % len(LEVELS)] + CHECK * ((x // 2 + y // 2) % 2 * 2 - 1)
    colour = np.where((y < HEIGHT // 2)[..., None], NORTH, SOUTH)
    return np.dstack([brightness, colour]).astype(np.uint8)


def write_video(path, pictures, fps=FPS, tone_s=None, **display):
    """`tone_s` is when a tone starts and ends. `display` is the rotation that the file asks for."""
    with av.open(path, "w") as output:
        video = output.add_stream("libx264", fps, {"qp": "0", "preset": "ultrafast"})
        video.height, video.width = pictures[0].shape[:2]
        if display:
            video.set_display_rotation(**display)
        audio = tone_s and output.add_stream("aac", 44_100, layout="mono")
        for index, pixels in enumerate(pictures):
            planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
            frame = av.VideoFrame.from_ndarray(planes, format="yuv444p")
            frame.pts, frame.time_base = index, Fraction(1, fps)
            output.mux(video.encode(frame))
        output.mux(video.encode())
        if audio:
            time_s = np.arange(*tone_s, 1 / audio.rate)
            wave = 0.5 * np.sin(2 * np.pi * 440 * time_s)[None]
            tone = av.AudioFrame.from_ndarray(wave.astype(np.float32), "fltp", "mono")
            tone.sample_rate, tone.time_base = audio.rate, Fraction(1, audio.rate)
            tone.pts = round(tone_s[0] * audio.rate)
            output.mux([*audio.encode(tone), *audio.encode()])
    return path
