"""The experiments' page: a table for each, and one sheet of plots."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from training.evaluation.experiments.plan import Experiment, Plan
from training.evaluation.experiments.runs import Result, Score
from training.evaluation.tables import markdown

_Results = Mapping[str, Result]
_SCORES = ["Predictions", "Accuracy", "Still's", "Manhattan", "Still's"]


def write_report(plan: Plan, results: Mapping[tuple[str, str], Result], out: Path) -> Path:
    figure = Figure((12, 3.2 * math.ceil(len(plan.experiments) / 3)), layout="constrained")
    parts = [
        "# The paper's experiments: results",
        f"`foreview experiments` writes this page. Runs are the `{plan.base}` config with one "
        f"change each, scored with the audience on one in {plan.every} of the protocol's moments.",
        "![Accuracy in each experiment](accuracy.png)",
    ]
    for place, (key, experiment) in enumerate(plan.experiments.items(), 1):
        own = {name: results[key, name] for name in experiment.runs}
        parts += [f"## {experiment.title}", *_tables(experiment, own)]
        _plot(figure.add_subplot(math.ceil(len(plan.experiments) / 3), 3, place), experiment, own)
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "accuracy.png", dpi=80)
    (page := out / "results.md").write_text("\n\n".join(parts) + "\n", "utf-8")
    return page


def _tables(experiment: Experiment, results: _Results) -> Iterator[str]:
    rows = [
        [name, f"{r.parameters:,}", f"{r.steps:,} ({r.samples:,})", set_name, *_cells(score)]
        for name, r in results.items()
        for set_name, score in r.sets.items()
    ]
    yield markdown(["Run", "Parameters", "Steps (samples)", "Set", *_SCORES], rows)
    if len(results) > 1 and all(changes.keys() <= {"seed"} for changes in experiment.runs.values()):
        for set_name in next(iter(results.values())).sets:
            seeds = np.array([result.sets[set_name].accuracy[0] for result in results.values()])
            yield f"Accuracy on {set_name}: {seeds.mean():.3f} ± {seeds.std(ddof=1):.3f} (SD)."
    if experiment.per_video:
        rows = [
            [name, video, "–" if s.correlation is None else f"{s.correlation:.2f}", *_cells(s)]
            for name, result in results.items()
            for video, s in result.videos.items()
        ]
        yield markdown(["Run", "Video", "Viewers' correlation", *_SCORES], rows)


def _cells(score: Score) -> list[str]:
    return [f"{score.predictions:,}", *(f"{v:.3f}" for v in (*score.accuracy, *score.manhattan))]


def _plot(axes: Axes, experiment: Experiment, results: _Results) -> None:
    lines: dict[str, dict[str, Score]] = {}
    for name, result in results.items():
        if experiment.per_video:
            lines[name] = {key.partition("/")[2]: score for key, score in result.videos.items()}
            axes.tick_params(axis="x", labelrotation=45)
        else:
            for set_name, score in result.sets.items():
                lines.setdefault(set_name, {})[name] = score
    for colour, (label, scores) in enumerate(lines.items()):
        model, still = np.array([score.accuracy for score in scores.values()]).T
        axes.plot(list(scores), model, f"oC{colour}", label=label)
        axes.plot(list(scores), still, f"_C{colour}", markersize=18, label=f"{label}, still")
    axes.set(ylabel="accuracy", xmargin=0.2)
    axes.set_title(experiment.title, fontsize=9)
    axes.legend(fontsize=7)
