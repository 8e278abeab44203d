"""Where people looked, drawn so that a wrong convention stands out."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from model.arrays import Floats
from model.formats.atomic import atomic_write
from model.formats.trace import Video
from model.sphere import wrap

_YAW, _PITCH = (-180.0, 180.0), (-90.0, 90.0)
_YAW_TICKS = {-180: "behind", -90: "90° left", 0: "centre", 90: "90° right", 180: "behind"}
_PITCH_TICKS = {-90: "down", 0: "horizon", 90: "up"}
_STEP_S = 0.1
_TITLE_CHARACTERS = 70


def plot_looks(videos: Sequence[Video], out: Path) -> None:
    columns = 1 if len(videos) < 5 else 2
    rows = -(-len(videos) // columns)
    figure = Figure(figsize=(9 * columns, 2.7 * rows), layout="constrained")
    for video, panel in zip(videos, figure.subfigures(rows, columns, False).flat, strict=False):
        title = f"{video.key[:_TITLE_CHARACTERS]} (viewers: {len(video.viewers):,})"
        panel.suptitle(title, parse_math=False, usetex=False)
        frame, timeline = panel.subplots(1, 2)
        t, yaw_deg, pitch_deg = _looks(video)
        _draw_frame(frame, yaw_deg, pitch_deg)
        _draw_timeline(timeline, t, yaw_deg)
    with atomic_write(out) as file, warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the summary spells it.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(file, format="png", dpi=100)


def _looks(video: Video) -> tuple[Floats, Floats, Floats]:
    """Evenly in time, so that a fast logger weighs no more than a slow one."""
    times = [np.arange(trace.t[0], trace.t[-1] + _STEP_S / 2, _STEP_S) for trace in video.traces]
    yaw, pitch = np.hstack([trace.at(t) for trace, t in zip(video.traces, times, strict=True)])
    return np.concatenate(times), wrap(yaw), pitch


def _draw_frame(axes: Axes, yaw_deg: Floats, pitch_deg: Floats) -> None:
    _draw_counts(axes, yaw_deg, pitch_deg, (72, 36), (_YAW, _PITCH))
    axes.set_xticks(list(_YAW_TICKS), list(_YAW_TICKS.values()))
    axes.set_yticks(list(_PITCH_TICKS), list(_PITCH_TICKS.values()))
    axes.set(xlabel="the frame", aspect="equal")


def _draw_timeline(axes: Axes, t: Floats, yaw_deg: Floats) -> None:
    start, end = np.floor(t.min()), np.floor(t.max()) + 1
    _draw_counts(axes, t, yaw_deg, (min(int(end - start), 200), 72), ((start, end), _YAW))
    axes.set_yticks(list(_YAW_TICKS), list(_YAW_TICKS.values()))
    axes.set(xlabel="media time, s")


def _draw_counts(
    axes: Axes, x: Floats, y: Floats, bins: tuple[int, int], spans: Sequence[tuple[float, float]]
) -> None:
    axes.hist2d(x, y, bins=list(bins), range=spans, cmap="magma", norm=PowerNorm(0.5))
    axes.grid(color="white", alpha=0.25, linewidth=0.5)
