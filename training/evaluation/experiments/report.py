"""The experiments' page: a table for each."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from training.evaluation.experiments.plan import Experiment, Plan
from training.evaluation.experiments.runs import STILL, Laboratory, Trained
from training.evaluation.tables import Report, markdown, video_table

# Each column's metric, which of its figures, and the decimal places.
_COLUMNS = {
    "Accuracy": ("accuracy", 0, 4),
    "Missed % in second 2": ("missed", 1, 2),
    "Missed % in second 5": ("missed", 4, 2),
}


def write_report(plan: Plan, laboratory: Laboratory, out: Path) -> Path:
    trained = {
        key: {name: laboratory.train(run) for name, run in plan.runs(experiment).items()}
        for key, experiment in plan.experiments.items()
    }
    parts = [
        "# Experiments",
        "`foreview experiments` writes this page. Each experiment trains variants of the "
        f"`{plan.base}` config, and compares them with its first run.",
        "CMMST is the unchanged network. Accuracy is how often the tile at the centre of the view "
        "is right during the next second. Missed is the part of the screen that a player lacks if "
        "it fetches only the best third of the tiles.",
        f"Runs are scored on one in {plan.every} of the predictions that `foreview evaluate` "
        "makes. They get the audience and any content saliency, unless a title or a row says "
        "otherwise. A signed figure is a difference from the set's first row, with its 95% "
        "interval over viewers. The intervals do not cover the randomness of training: to see "
        "that, compare runs with different seeds.",
    ]
    for key, experiment in plan.experiments.items():
        parts += [f"## {experiment.title}", *_tables(experiment, trained[key], laboratory)]
    out.mkdir(parents=True, exist_ok=True)
    (page := out / "results.md").write_text("\n\n".join(parts) + "\n", "utf-8")
    return page


def _tables(
    experiment: Experiment, runs: Mapping[str, Trained], laboratory: Laboratory
) -> Iterator[str]:
    yield markdown(
        ["Run", "Parameters", "Steps (samples)", "Validation loss"],
        (
            [
                name,
                f"{sum(weight.numel() for weight in state.best_weights.values()):,}",
                f"{state.step:,} ({state.step * state.config.batch_size:,})",
                f"{state.best_loss:.4f}",
            ]
            for name, (state, _) in runs.items()
        ),
    )
    if windows_s := experiment.windows_s:
        rows = [
            [set_name, name, f"{length} s", *_window_cells(scores, index)]
            for name, run in runs.items()
            for set_name, scores in laboratory.score_windows(run, windows_s).items()
            for index, length in enumerate(windows_s)
        ]
        yield markdown(["Set", "Run", "Window", "Accuracy", "Still's", "Gain over still"], rows)
        return
    report = laboratory.score(runs)
    yield markdown(["Set", "Run", *_COLUMNS], _rows(report))
    if experiment.per_video:
        yield video_table(report, ["accuracy", "manhattan"])


def _rows(report: Report) -> Iterator[list[str]]:
    for set_name, scores in report.items():
        _, first, *others = scores
        own = scores[first]
        cells = [f"{np.ravel(own[m])[i]:.{places}f}" for m, i, places in _COLUMNS.values()]
        yield [f"{set_name} ({own['predictions']:,} predictions)", first, *cells]
        differences = {name: scores[name]["versus"][first] for name in others}
        for name, versus in (differences or {"against still": own["versus"][STILL]}).items():
            yield ["", name, *(_difference(versus, *column) for column in _COLUMNS.values())]


def _window_cells(scores: Mapping[str, Any], index: int) -> list[str]:
    accuracies = (f"{scores[metric][index]:.4f}" for metric in ("accuracy", STILL))
    return [*accuracies, _difference(scores, "gain", index, 4)]


def _difference(scores: Mapping[str, Any], metric: str, index: int, places: int) -> str:
    text = f"{np.ravel(scores[metric])[index]:+.{places}f}"
    if metric not in scores["intervals"]:  # a set of one viewer has none
        return text
    low, high = np.atleast_2d(scores["intervals"][metric])[index]
    return f"{text} ({low:+.{places}f} to {high:+.{places}f})"
