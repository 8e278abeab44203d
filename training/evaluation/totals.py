"""Scores as sums, which add up over any cases, and the figures that they come to."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from model.arrays import Floats
from training.evaluation.calibration import bin_sums, expected_error
from training.evaluation.metrics import Truth, missed, score, true_share, true_visible
from training.evaluation.protocol import FAR_S, NEAR_S, Case, Forecast

# By metric, with `predictions` to divide by. Fewer moments have far windows: see `far_predictions`.
Totals: TypeAlias = dict[str, Floats]


class Judge:
    """Scores every forecast of one case, casting each ray once and only if it is needed."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._truth = Truth.of(case)
        self._far_N = case.lasts(FAR_S[-1] + 1) & case.far
        self._far_case = replace(case, second_N=case.second_N[self._far_N])

    def scores(self, forecast: Forecast) -> dict[str, Floats]:
        """By metric, with a row for each moment."""
        return score(forecast, self._truth)

    def totals(self, forecast: Forecast, scores: dict[str, Floats]) -> Totals:
        totals = {name: rows.sum(axis=0) for name, rows in scores.items()}
        totals["predictions"] = np.array(len(self._case.second_N))
        if forecast.visible_N5T is not None and self._case.calibration:
            totals["calibration"] = bin_sums(forecast.visible_N5T, self._seen)
        if (far_N := self._far_N).any() and forecast.far_rank_N2T is not None:
            totals["far_predictions"] = np.array(far_N.sum())
            totals["far_missed"] = missed(forecast.far_rank_N2T[far_N], self._far_share).sum(axis=0)
            if forecast.far_visible_N2T is not None:
                totals["far_calibration"] = bin_sums(
                    forecast.far_visible_N2T[far_N], self._far_seen
                )
        return totals

    @cached_property
    def _seen(self) -> Floats:
        return true_visible(self._case, NEAR_S)

    @cached_property
    def _far_share(self) -> Floats:
        return true_share(self._far_case, FAR_S)

    @cached_property
    def _far_seen(self) -> Floats:
        return true_visible(self._far_case, FAR_S)


def add(parts: Iterable[Totals]) -> Totals:
    whole: Totals = {}
    for part in parts:
        whole |= {name: whole.get(name, 0.0) + total for name, total in part.items()}
    return whole


def figures(totals: Totals) -> dict[str, Floats]:
    """Each metric's figure. Totals may have a leading axis, as resampled ones do."""
    found = {}
    for name, total in totals.items():
        if name.endswith("calibration"):
            found[name] = expected_error(total)
        elif not name.endswith("predictions"):
            count = totals["far_predictions" if name.startswith("far_") else "predictions"]
            found[name] = (total.T / count).T
    return found
