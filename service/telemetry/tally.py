"""A histogram for the hot path: an observation is one append, and they are counted in bulk."""

import numpy as np
from prometheus_client import Histogram


class Tally:
    def __init__(self, histogram: Histogram) -> None:
        self._histogram = histogram
        self._values: list[float] = []
        self.observe = self._values.append

    def flush(self) -> None:
        if not self._values:
            return
        # prometheus-client has no public way to observe many values at once.
        histogram = self._histogram
        counts = np.bincount(np.searchsorted(histogram._upper_bounds, self._values))
        for bucket, count in zip(histogram._buckets, counts.tolist(), strict=False):
            if count:
                bucket.inc(count)
        histogram._sum.inc(sum(self._values))
        self._values.clear()
