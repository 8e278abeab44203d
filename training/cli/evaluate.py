"""`foreview evaluate`."""

import json
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from model.errors import ForeviewError
from service.cli import options
from service.ingest.terminal import printable

if TYPE_CHECKING:
    from model.runner import Device
    from training.evaluation.tables import Report

# Click's own errors exit with 1 or 2.
_REQUIREMENT_FAILED = 3
_ACCEPTED = {"better": {"better"}, "not-worse": {"better", "not distinguishable"}}
_MAX_TILES = 2048


def _pair(text: str, least: int, most: int) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)\s*[x×,]\s*(\d+)", text.strip().lower())
    if not found or not all(least <= int(number) <= most for number in found.groups()):
        raise ValueError(f"{text!r} is not two whole numbers from {least} to {most}, joined by x")
    return int(found[1]), int(found[2])


def _grid(text: str) -> tuple[int, int]:
    columns, rows = _pair(text, 1, 128)
    if not 2 <= columns * rows <= _MAX_TILES:
        raise ValueError(f"it must have 2 to {_MAX_TILES:,} tiles")
    return columns, rows


@click.command()
@click.argument("traces", nargs=-1, required=True, type=options.EXISTING_PATH)
@click.option(
    "--model",
    "models",
    type=options.MODEL_FILE_OR_DEPLOYED,
    multiple=True,
    help="A file, `shipped` or `deployed`. Repeat it to compare models.  [default: shipped]",
)
@click.option(
    "--require",
    type=click.Choice(list(_ACCEPTED)),
    help=f"Exit with status {_REQUIREMENT_FAILED} unless the verdict is this.",
)
@click.option("--grid", type=_grid, default="16x9", metavar="COLUMNSxROWS", help="Your tiles.")
@click.option(
    "--fov", type=lambda text: _pair(text, 10, 170), default="100x90", metavar="WIDExHIGH",
    help="Your field of view, in degrees.",
)  # fmt: skip
@click.option(
    "--held-out",
    type=options.EXISTING_PATH,
    metavar="RUN",
    help="Score only the videos, or viewers, that this run did not train on.",
)
@click.option(
    "--audience",
    "audiences",
    type=click.IntRange(0),
    multiple=True,
    help="How many other viewers the model may see; repeat it for more rows.  [default: 0 and 48]",
)
@click.option("--baselines", is_flag=True, help="Add the other baselines. Takes minutes.")
@click.option(
    "--objects",
    type=options.EXISTING_FILE,
    metavar="TRACKS.csv",
    help="Object tracks for the PARIMA baseline.",
)
@click.option("--video", "patterns", multiple=True, help="Score only `name`, or `set/*` and so on.")
@click.option("--whole", is_flag=True, help="Score all of a published set, not its test clips.")
@click.option("--far", is_flag=True, help="Also score windows 10 and 20 s ahead.")
@click.option(
    "--stream",
    type=options.EXISTING_FILE,
    metavar="BANDWIDTH.csv",
    help="Also simulate tiled streaming over these throughput logs.",
)
@click.option("--details", is_flag=True, help="Also show intervals, calibration and QoE.")
@click.option("--per-video", is_flag=True, help="Also show each video's scores.")
@click.option(
    "--json", "json_file", type=options.NewFile(".json"), help="Write the full report here."
)
@click.option("--predictions", type=options.NewFile(".parquet"), help="Write each prediction here.")
@options.force
@options.storage
@options.device
def evaluate(
    traces: tuple[Path, ...], models: tuple[Path | str, ...], require: str | None,
    grid: tuple[int, int], fov: tuple[int, int], held_out: Path | None, audiences: tuple[int, ...],
    baselines: bool, patterns: tuple[str, ...], whole: bool, far: bool, details: bool,
    per_video: bool, objects: Path | None, stream: Path | None, json_file: Path | None,
    predictions: Path | None, force: bool, storage: Path | str, device: "Device",
) -> None:  # fmt: skip
    """Score model files on trace files or folders, beside a head that stays still."""
    from model.formats.atomic import atomic_write
    from model.formats.trace import read_videos, trace_files
    from service.storage.cubes import Cubes
    from service.storage.deployments import Deployments
    from training.cli import selection
    from training.data.content import cube_of
    from training.evaluation.contenders import load_models, model_rows
    from training.evaluation.evaluate import Listener, evaluate
    from training.evaluation.forecasts import still
    from training.evaluation.predictions import prediction_writer
    from training.evaluation.protocol import FOV_DEG, GRID, MAX_AUDIENCE, Forecaster
    from training.evaluation.streaming.bandwidth import read_links
    from training.evaluation.streaming.report import add_to_report, simulate, streaming_table
    from training.evaluation.verdict import Comparison

    if objects and not baselines:
        raise ForeviewError("--objects is for a baseline: add --baselines")
    if require and len(models) < 2:
        raise ForeviewError("--require needs two of --model, to compare")
    if stream and (grid, fov) != (GRID, FOV_DEG):
        raise ForeviewError("--stream simulates only the default --grid and --fov")
    if predictions and predictions.resolve() in map(Path.resolve, trace_files(traces)):
        raise ForeviewError(f"{predictions} is one of the traces: name another file")
    options.keep_unless(force, json_file, predictions)
    audiences = audiences or (0, MAX_AUDIENCE)
    links = read_links(stream) if stream else []
    predictors = load_models(
        models, device, lambda: Deployments(options.existing(storage, create=False)).current()
    )
    videos = read_videos(traces)
    asked = [
        replace(case, grid=grid, fov_deg=fov, calibration=details or bool(json_file))
        for case in selection.choose(videos, patterns, whole, far)
    ]
    if held_out:
        asked = selection.held_out(asked, videos, held_out)
    scored = {case.video.key: case.video for case in asked}
    unscored = [video for video in videos if video.key not in scored]
    rivals: dict[str, Forecaster] = {"still": still}
    if baselines:
        from training.evaluation.baselines import lineup

        rivals = lineup.baselines(unscored, objects=objects, lstm=(grid, fov) == (GRID, FOV_DEG))

    # First, since it may refuse these traces.
    everyone = rivals | model_rows(predictors, audiences)[0]
    streamed = simulate(asked, everyone, unscored, links) if links else []

    report: Report = {}
    cubes, comparison = Cubes(options.opened(storage)), Comparison()
    with ExitStack() as stack:
        listeners: list[Listener] = [comparison]
        if predictions:
            listeners.append(stack.enter_context(prediction_writer(predictions)))
        for name in dict.fromkeys(video.set for video in scored.values()):
            content = any(cube_of(video, cubes) for video in scored.values() if video.set == name)
            rows, pairs = model_rows(predictors, audiences, cubes if content else None)
            own = (case for case in asked if case.video.set == name)
            report |= evaluate(own, rivals | rows, pairs, listeners)

    click.echo("\n\n".join(_tables(report, far, details, per_video)))
    if streamed:
        click.echo("\n" + streaming_table(streamed))
        add_to_report(report, streamed)
    if json_file:
        with atomic_write(json_file) as file:
            file.write(json.dumps(report, indent=1).encode())

    # Models are judged as they would serve: with the largest audience, and any content.
    first, *others = predictors
    names = list(model_rows(predictors, [max(audiences)], cubes)[0])
    results = set()
    for index, model in enumerate(others, 1):
        verdict = comparison.verdict(names[index :: len(predictors)], names[:: len(predictors)])
        click.echo("\n" + printable(f"{model} against {first}: {verdict.evidence}"))
        click.echo(f"Verdict: {verdict.result}")
        results.add(verdict.result)
    if require and not results <= _ACCEPTED[require]:
        raise SystemExit(_REQUIREMENT_FAILED)


def _tables(report: "Report", far: bool, details: bool, per_video: bool) -> Iterator[str]:
    from training.evaluation import tables

    rows = [scores for predictors in report.values() for scores in predictors.values()]
    yield tables.table(report)
    if any(scores["versus"] for scores in rows):
        yield tables.difference_table(report)
    if details:
        yield tables.table(report, intervals=True, notes=False)
        yield tables.table(report, tables.PROBABILITIES, notes=False)
    if details and any("overlap" in scores for scores in rows):
        yield tables.table(report, tables.PAPER, notes=False)
    if any("far_missed" in scores for scores in rows):
        yield tables.table(report, tables.FAR, notes=False)
    elif far:
        yield "No trace is long enough to score the far windows."
    if per_video:
        yield tables.video_table(report)
