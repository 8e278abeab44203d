"""Whether one model is better than another, by the part of the screen that each misses.

C cases · R resamples
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from model.arrays import Floats, Ints
from training.evaluation.intervals import RESAMPLES, interval
from training.evaluation.protocol import Case, Forecast

# With fewer than this, resampling shows too little of how videos differ.
_FEW_VIDEOS = 5


class Verdict(NamedTuple):
    """A comparison's result, and the sentence that gives its figures."""

    result: Literal["better", "worse", "not distinguishable"]
    evidence: str


class Comparison:
    """Listens to an evaluation, and then compares predictors over all of its sets."""

    def __init__(self) -> None:
        self._missed: dict[str, dict[int, float]] = defaultdict(dict)  # by predictor, then case
        self._cases: dict[int, Case] = {}

    def __call__(self, case: Case, name: str, _: Forecast, scores: Mapping[str, Floats]) -> None:
        self._cases[id(case)] = case
        self._missed[name][id(case)] = float(scores["missed"].mean(axis=1).sum())

    def verdict(self, rows: Sequence[str], other_rows: Sequence[str]) -> Verdict:
        """Each model's rows, in the same order. A case counts in the last that scored it."""
        cases = list(self._cases.values())
        ours_C, theirs_C = (self._by_case(names) for names in (rows, other_rows))
        count_C = np.array([len(case.second_N) for case in cases])
        videos = [case.video.key for case in cases]
        viewers = [(case.video.set, case.trace.viewer) for case in cases]
        ours, theirs = ours_C.sum() / count_C.sum(), theirs_C.sum() / count_C.sum()
        evidence = f"It misses {ours:.2f}% of the screen over five seconds, against {theirs:.2f}%"
        if len(set(videos)) == len(set(viewers)) == 1:
            return Verdict("not distinguishable", f"{evidence}, but on one viewing alone.")

        # Videos and viewers are drawn apart, and a case counts as often as both were drawn.
        rng, both_C2 = np.random.default_rng(0), np.column_stack([ours_C - theirs_C, count_C])
        video_C, viewer_C = _numbered(videos), _numbered(viewers)
        draws = (_drawn(rng, video_C) * _drawn(rng, viewer_C) for _ in range(RESAMPLES))
        total_R, count_R = np.array([times_C @ both_C2 for times_C in draws]).T
        low, high = interval(total_R[count_R > 0] / count_R[count_R > 0])
        evidence += (
            f". The difference is {ours - theirs:+.2f} (95% interval {low:+.2f} to {high:+.2f};"
            f" videos: {len(set(videos))}; viewers: {len(set(viewers))})."
        )
        if len(set(videos)) < _FEW_VIDEOS:
            evidence += " So few videos say little of others."
        return Verdict(
            "better" if high < 0 else "worse" if low > 0 else "not distinguishable", evidence
        )

    def _by_case(self, rows: Sequence[str]) -> Floats:
        missed = {case: total for row in rows for case, total in self._missed[row].items()}
        return np.array([missed[case] for case in self._cases])


def _numbered(names: Sequence[Hashable]) -> Ints:
    number = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return np.array([number[name] for name in names])


def _drawn(rng: np.random.Generator, group_C: Ints) -> Ints:
    """How often each case's group comes up, when as many groups are drawn as there are."""
    groups = int(group_C.max()) + 1
    return np.bincount(rng.integers(groups, size=groups), minlength=groups)[group_C]
