"""Simulated viewers with a mouse or a finger. No recording of real ones could be had.

Each follows the interest of a real viewer in a headset, but moves as a drag does: in strokes, with
the view perfectly still between them, or turning by itself where the player does that.
"""

import numpy as np

from model.arrays import Floats
from model.formats.trace import Trace
from model.sphere import wrap

_RATE_HZ = 30


def with_a_mouse(rng: np.random.Generator, head: Trace) -> Trace:
    t = np.arange(head.t[0], head.t[-1] + 1e-9, 1 / _RATE_HZ)
    wanted = np.stack(head.at(t), axis=-1)
    # Habits differ: how far off the interest must be, how long a rest lasts, and the player's feel.
    tolerance_deg, rest_s = rng.uniform(10, 60), np.exp(rng.uniform(np.log(0.5), np.log(12)))
    glide_s = rng.choice([0, rng.uniform(0.05, 0.4)])
    pitch_part = rng.uniform(0.2, 1)
    turn_deg_s = rng.choice([-1, 1]) * rng.uniform(1, 15) * (rng.random() < 0.25)
    idle_s = rng.uniform(0, 4)

    pieces, frame = [wanted[:1] * (1, pitch_part)], 1
    while frame < len(t):
        # The view rests a while, and then until the interest is far enough away.
        since_s = t[frame : frame + 60 * _RATE_HZ] - t[frame]
        resting = pieces[-1][-1] + np.maximum(since_s - idle_s, 0)[:, None] * (turn_deg_s, 0)
        off_deg = np.abs(wrap(wanted[frame : frame + len(resting), 0] - resting[:, 0]))
        moved = (off_deg > tolerance_deg) & (since_s > rng.exponential(rest_s))
        pieces.append(resting[: moved.argmax() if moved.any() else None])
        frame += len(pieces[-1])

        view = pieces[-1][-1]
        goal = wanted[min(frame + _RATE_HZ // 2, len(t) - 1)] * (1, pitch_part)
        # A stroke ends at the edge of the screen, and is never exact.
        step = wrap(goal - view).clip(-100, 100) * rng.uniform(0.7, 1.1) + rng.normal(0, (3, 1.5))
        pieces.append(view + _stroke(rng.uniform(0.25, 1.5), glide_s)[:, None] * step)
        frame += len(pieces[-1])
    yaw, pitch = np.concatenate(pieces)[: len(t)].T
    return Trace(head.viewer, t, yaw, pitch.clip(-85, 85))


def _stroke(duration_s: float, glide_s: float) -> Floats:
    """The part of a drag that is done by each frame: a hand's bell of speed, and then a glide."""
    phase = np.linspace(0, 1, round(duration_s * _RATE_HZ) + 2)[1:-1]
    glide = np.exp(-np.linspace(0, 5, round(5 * glide_s * _RATE_HZ) + 1))
    done: Floats = np.convolve((phase * (1 - phase)) ** 2, glide).cumsum()
    return done / done[-1:]
