"""A report as Markdown tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

# By set, then predictor, then metric.
Report: TypeAlias = dict[str, dict[str, dict[str, Any]]]
_Scores: TypeAlias = Mapping[str, Any]

# Each metric's heading and decimal places.
_COLUMNS = {
    "accuracy": ("Accuracy", 3),
    "manhattan": ("Manhattan", 3),
    "degrees": ("Degrees at 1, 3, 5 s", 1),
    "missed": ("Missed %, seconds 1 to 5", 2),
    "overlap": ("Overlap", 3),
    "log_likelihood": ("Log likelihood", 3),
    "calibration": ("Calibration error, seconds 1 to 5", 3),
    "q1": ("Q1", 2),
    "q2": ("Q2", 2),
    "q3": ("Q3", 4),
    "q4": ("Q4", 2),
    "qoe": ("QoE", 2),
    "far_missed": ("Missed % at 10, 20 s", 2),
    "far_calibration": ("Calibration error at 10, 20 s", 3),
    "correlation": ("Viewers' correlation", 2),
}
MAIN = ("accuracy", "manhattan", "degrees", "missed")
PAPER = ("overlap", "q1", "q2", "q3", "q4", "qoe")
PROBABILITIES = ("log_likelihood", "calibration")
FAR = ("far_missed", "far_calibration")
# An underscore inside a word is no markup.
_MARKUP = re.compile(r"[\\|`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")


def table(
    report: Report, metrics: Sequence[str] = MAIN, intervals: bool = False, notes: bool = True
) -> str:
    """A row for each predictor that has any of these metrics, and their notes below."""
    count = "far_predictions" if metrics[0] in FAR else "predictions"
    rows = []
    for set_name, predictors in report.items():
        shown = {name: s for name, s in predictors.items() if s.keys() & set(metrics)}
        for row, (name, scores) in enumerate(shown.items()):
            title = "" if row else f"{set_name} ({scores[count]:,} predictions)"
            rows.append([title, name, *_cells(scores, metrics, intervals)])
    text = _score_table(["Set", "Predictor"], metrics, rows)
    return "\n\n".join([text, *_notes(report)]) if notes else text


def difference_table(report: Report, metrics: Sequence[str] = MAIN) -> str:
    """Each compared pair's difference, with its paired interval."""
    rows = [
        [set_name, f"({name}) − ({other})", *_cells(difference, metrics, True, "+")]
        for set_name, predictors in report.items()
        for name, scores in predictors.items()
        for other, difference in scores["versus"].items()
    ]
    return _score_table(["Set", "Difference, with 95% interval"], metrics, rows)


def video_table(report: Report, metrics: Sequence[str] = MAIN) -> str:
    rows = []
    for set_name, predictors in report.items():
        for video, first in next(iter(predictors.values()))["videos"].items():
            title = f"{set_name}/{video} ({first['predictions']:,} predictions)"
            about = [title, *_cells(first, ["correlation"])]
            for name, scores in predictors.items():
                rows.append([*about, name, *_cells(scores["videos"][video], metrics)])
                about = ["", ""]
    return _score_table(["Video", _COLUMNS["correlation"][0], "Predictor"], metrics, rows)


def _cells(
    scores: _Scores, metrics: Sequence[str], intervals: bool = False, sign: str = ""
) -> Iterator[str]:
    for metric in metrics:
        if scores.get(metric) is None:
            yield "–"
            continue
        style = f"{sign}.{_COLUMNS[metric][1]}f"
        values = [f"{value:{style}}" for value in np.atleast_1d(scores[metric])]
        if intervals and metric in scores["intervals"]:
            spans = zip(values, np.atleast_2d(scores["intervals"][metric]), strict=True)
            values = [f"{value} ({low:{style}} to {high:{style}})" for value, (low, high) in spans]
        yield ", ".join(values)


def _notes(report: Report) -> Iterator[str]:
    """Each note once, after the predictors and sets that it is about."""
    about: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for set_name, predictors in report.items():
        for name, scores in predictors.items():
            for note in scores["notes"]:
                about[note].append((name, set_name))
    for note, rows in about.items():
        names, sets = ("; ".join(dict.fromkeys(column)) for column in zip(*rows, strict=True))
        yield _text(f"Note on {names} ({sets}): {note}")


def _score_table(headings: list[str], metrics: Sequence[str], rows: Iterable[list[str]]) -> str:
    return markdown(headings + [_COLUMNS[metric][0] for metric in metrics], rows)


def markdown(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(map(_text, row))} |" for row in (headings, *rows))
    return "\n".join([head, "|---" * len(headings) + "|", *body])


def _text(name: str) -> str:
    """The same words, with no meaning to Markdown or to a terminal."""
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in name)
    return _MARKUP.sub(r"\\\g<0>", printable)
