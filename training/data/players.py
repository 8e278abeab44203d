"""What real players would have sent of a clean trace: other rates, jitter, repeats and gaps.

B samples · P poses a sample, newest first
"""

from collections.abc import Callable

import numpy as np

from model.arrays import Floats, Ints, Records
from model.features import history

_RATES_HZ = (5, 10, 15, 20, 24, 30, 45, 60, 72, 90, 120)
# The service thins faster poses to this many, so drawing more would teach nothing.
POSES = int(history.KEPT_S * history.MAX_RATE_HZ) + 1


def as_sent(
    rng: np.random.Generator, native_age_BP: Floats, path: Callable[[Floats], Floats]
) -> tuple[Records, Ints]:
    """Poses on a clock that ends at 0, and the sample that each belongs to.

    `native_age_BP` holds the ages of the trace's own poses; `path` gives [B, P, (yaw, pitch)] at
    any ages that are not negative, so no pose can show the future.
    """
    count = len(native_age_BP)

    def some(part: float) -> Floats:
        return (rng.random((count, 1)) < part).astype(np.float64)

    def amounts(part: float, most: float) -> Floats:
        return some(part) * rng.uniform(0, most, (count, 1))

    def chance() -> Floats:
        return rng.random((count, POSES))

    # The newest pose of each tick, as the service thins them.
    rate_B1 = rng.choice(_RATES_HZ, (count, 1))
    stride_B1 = np.maximum(rate_B1 / history.MAX_RATE_HZ, 1)
    interval_BP = np.diff(np.floor(np.arange(POSES + 1) * stride_B1)) / rate_B1
    interval_BP *= 1 + amounts(0.5, 0.5) * (2 * chance() - 1)
    age_BP = np.where(some(0.3), interval_BP.cumsum(1) - interval_BP[:, :1], native_age_BP)

    # A tracker that is slower than the player's loop gives the same pose again, under a new time.
    repeated_BP = chance() < amounts(0.15, 0.5)
    fresh_BP = np.where(repeated_BP, POSES - 1, np.arange(POSES))
    fresh_BP = np.minimum.accumulate(fresh_BP[:, ::-1], axis=1)[:, ::-1]
    seen_BP = np.take_along_axis(age_BP, fresh_BP, axis=1) + amounts(0.2, 0.012) * chance()
    angles_BP2 = path(np.minimum(seen_BP, 2 * history.KEPT_S))
    angles_BP2 += amounts(0.1, 0.3)[..., None] * (rng.random(angles_BP2.shape) - 0.5)

    gap_from_B1 = rng.random((count, 1))
    lost_BP = (age_BP > gap_from_B1) & (age_BP < gap_from_B1 + amounts(0.06, 0.8))
    lost_BP |= chance() < amounts(0.06, 0.5)
    # A session's first posts hold less than a second, down to one pose.
    length_B1 = np.where(
        some(0.08), np.maximum(rng.uniform(-0.3, 1, (count, 1)), 0), history.KEPT_S
    )
    sent_BP = ~lost_BP & (age_BP <= length_B1)
    sent_BP[:, 0] = True

    yaw, pitch = angles_BP2[sent_BP].T
    return history.pack(-age_BP[sent_BP], yaw, pitch.clip(-90, 90)), np.nonzero(sent_BP)[0]
