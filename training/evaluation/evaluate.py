"""Runs predictors through the protocol. docs/evaluation.md lays out the report."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

from tqdm import tqdm

from model.arrays import Floats
from model.errors import ForeviewError
from model.formats.trace import Video
from training.evaluation.calibration import reliability
from training.evaluation.correlation import viewer_correlation
from training.evaluation.intervals import interval, resample
from training.evaluation.protocol import Case, Forecast, Forecaster
from training.evaluation.tables import Report, table
from training.evaluation.totals import Judge, Totals, add, figures

__all__ = ["Forecaster", "Report", "evaluate", "table"]

_Item = TypeVar("_Item")
# Hears each case's forecast by each predictor, and its scores at each moment.
Listener: TypeAlias = Callable[[Case, str, Forecast, Mapping[str, Floats]], None]


@runtime_checkable
class _Annotated(Protocol):
    """A forecaster that has notes for the report."""

    def notes(self, videos: Sequence[Video]) -> list[str]:
        """What a reader of this predictor's scores on these videos must know."""


def evaluate(
    cases: Iterable[Case],
    forecasters: Mapping[str, Forecaster],
    pairs: Sequence[tuple[str, str]] = (),
    listeners: Sequence[Listener] = (),
) -> Report:
    """Scores each forecaster on each set. For each of `pairs`, also the first less the second."""
    asked = list(cases)
    if not asked:
        raise ForeviewError("nothing to score: a trace must cover one second before and five after")
    by_set = _grouped([case.video.set for case in asked], asked)
    return {
        name: _set_report(name, own, forecasters, pairs, listeners) for name, own in by_set.items()
    }


def _set_report(
    set_name: str,
    cases: Sequence[Case],
    forecasters: Mapping[str, Forecaster],
    pairs: Sequence[tuple[str, str]],
    listeners: Sequence[Listener],
) -> dict[str, dict[str, Any]]:
    by_case: dict[str, list[Totals]] = {name: [] for name in forecasters}
    for case in tqdm(cases, ascii(set_name)[1:-1], unit="trace", disable=None, leave=False):
        judge = Judge(case)
        for name, forecaster in forecasters.items():
            scores = judge.scores(forecast := forecaster(case))
            by_case[name].append(judge.totals(forecast, scores))
            for listener in listeners:
                listener(case, name, forecast, scores)

    viewers, videos = [case.trace.viewer for case in cases], [case.video.name for case in cases]
    by_video = _grouped(videos, cases)
    scored = [own[0].video for own in by_video.values()]
    correlation = {video: viewer_correlation(own) for video, own in by_video.items()}
    report: dict[str, dict[str, Any]] = {}
    exact, resampled = {}, {}
    for name, forecaster in forecasters.items():
        by_viewer = [add(own) for own in _grouped(viewers, by_case[name]).values()]
        whole = add(by_viewer)
        exact[name], resampled[name] = figures(whole), resample(by_viewer)
        report[name] = _summary(whole) | {
            "viewers": len(by_viewer),
            "intervals": _plain({m: interval(values) for m, values in resampled[name].items()}),
            "reliability": {m: reliability(whole[m]) for m in whole if m.endswith("calibration")},
            "videos": {
                video: _summary(add(own)) | {"correlation": correlation[video]}
                for video, own in _grouped(videos, by_case[name]).items()
            },
            "versus": {},
            "notes": forecaster.notes(scored) if isinstance(forecaster, _Annotated) else [],
        }
    for name, other in pairs:
        spread = _difference(resampled[name], resampled[other])
        report[name]["versus"][other] = _plain(_difference(exact[name], exact[other])) | {
            "intervals": _plain({metric: interval(values) for metric, values in spread.items()})
        }
    return report


def _summary(totals: Totals) -> dict[str, Any]:
    counts = {name: int(count) for name, count in totals.items() if name.endswith("predictions")}
    return counts | _plain(figures(totals))


def _difference(ours: Mapping[str, Floats], theirs: Mapping[str, Floats]) -> dict[str, Floats]:
    return {metric: ours[metric] - theirs[metric] for metric in ours if metric in theirs}


def _plain(values: Mapping[str, Floats]) -> dict[str, Any]:
    return {name: value.astype(float).round(6).tolist() for name, value in values.items()}


def _grouped(keys: Sequence[str], items: Sequence[_Item]) -> dict[str, list[_Item]]:
    groups = defaultdict(list)
    for key, item in zip(keys, items, strict=True):
        groups[key].append(item)
    return groups
