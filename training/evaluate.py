"""Runs predictors through the protocol, and tabulates their scores."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from tqdm import tqdm

from model.arrays import Floats
from model.errors import ForeviewError
from training.metrics import Truth, score
from training.protocol import Case, Forecast

Forecaster: TypeAlias = Callable[[Case], Forecast]
# By set, then predictor, then metric.
Report: TypeAlias = dict[str, dict[str, dict[str, Any]]]


def evaluate(cases: Iterable[Case], forecasters: Mapping[str, Forecaster]) -> Report:
    scores: dict[tuple[str, str], list[dict[str, Floats]]] = defaultdict(list)
    for case in tqdm(list(cases), unit="trace", disable=None, leave=False):
        truth = Truth.of(case)
        for name, forecaster in forecasters.items():
            scores[case.video.set, name].append(score(forecaster(case), truth))
    if not scores:
        raise ForeviewError("nothing to score: a trace must cover one second before and five after")

    report: Report = defaultdict(dict)
    for (set_name, name), by_case in scores.items():
        rows = {metric: np.concatenate([s[metric] for s in by_case]) for metric in by_case[0]}
        means = {metric: values.mean(axis=0).round(4).tolist() for metric, values in rows.items()}
        report[set_name][name] = {"predictions": len(rows["accuracy"])} | means
    return dict(report)


def table(report: Report) -> str:
    """The report in Markdown."""
    lines = [
        "| Set | Predictor | Accuracy | Manhattan "
        "| Degrees at 1, 3, 5 s | Missed %, seconds 1 to 5 |",
        "|---|---|---|---|---|---|",
    ]
    for set_name, predictors in report.items():
        for row, (name, s) in enumerate(predictors.items()):
            cells = (
                "" if row else f"{set_name} ({s['predictions']:,} predictions)",
                name,
                f"{s['accuracy']:.3f}",
                f"{s['manhattan']:.3f}",
                ", ".join(f"{value:.1f}" for value in s["degrees"]),
                ", ".join(f"{value:.2f}" for value in s["missed"]),
            )
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
