"""`foreview evaluate`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from model.errors import ForeviewError
from service.cli import options

if TYPE_CHECKING:
    from model.formats.trace import Video
    from model.runner import Device
    from training.evaluation.protocol import Case
    from training.evaluation.tables import Report

_NAMED = 20


@click.command()
@click.argument("traces", nargs=-1, required=True, type=options.EXISTING_PATH)
@click.option(
    "--model",
    "models",
    type=options.MODEL_FILE,
    multiple=True,
    help="Repeat it to compare files with the first.  [default: shipped]",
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
@options.storage
@options.device
def evaluate(
    traces: tuple[Path, ...], models: tuple[Path, ...], audiences: tuple[int, ...],
    baselines: bool, patterns: tuple[str, ...], whole: bool, far: bool, details: bool,
    per_video: bool, objects: Path | None, stream: Path | None, json_file: Path | None,
    storage: Path | str, device: "Device",
) -> None:  # fmt: skip
    """Score model files on trace files or folders, beside a head that stays still."""
    from model.formats.atomic import atomic_write
    from model.formats.trace import read_videos
    from service.storage.cubes import Cubes
    from training.data.content import cube_of
    from training.evaluation.contenders import load_models, model_rows
    from training.evaluation.evaluate import evaluate
    from training.evaluation.forecasts import still
    from training.evaluation.protocol import MAX_AUDIENCE, Forecaster
    from training.evaluation.streaming.bandwidth import read_links
    from training.evaluation.streaming.report import add_to_report, simulate, streaming_table

    if objects and not baselines:
        raise ForeviewError("--objects is for a baseline: add --baselines")
    links = read_links(stream) if stream else []
    predictors = load_models(models, device)
    videos = read_videos(traces)
    asked = _choose(videos, patterns, whole, far)
    scored = {case.video.key: case.video for case in asked}
    unscored = [video for video in videos if video.key not in scored]
    rivals: dict[str, Forecaster] = {"still": still}
    if baselines:
        from training.evaluation.baselines import lineup

        rivals = lineup.baselines(unscored, objects=objects)

    # First, since it may refuse these traces.
    everyone = rivals | model_rows(predictors, audiences or (0, MAX_AUDIENCE))[0]
    streamed = simulate(asked, everyone, unscored, links) if links else []

    report: Report = {}
    cubes = Cubes(options.opened(storage))
    for name in dict.fromkeys(video.set for video in scored.values()):
        content = any(cube_of(video, cubes) for video in scored.values() if video.set == name)
        rows, pairs = model_rows(
            predictors, audiences or (0, MAX_AUDIENCE), cubes if content else None
        )
        report |= evaluate((case for case in asked if case.video.set == name), rivals | rows, pairs)

    click.echo("\n\n".join(_tables(report, far, details, per_video)))
    if streamed:
        click.echo("\n" + streaming_table(streamed))
        add_to_report(report, streamed)
    if json_file:
        with atomic_write(json_file) as file:
            file.write(json.dumps(report, indent=1).encode())


def _choose(
    videos: Sequence["Video"], patterns: Sequence[str], whole: bool, far: bool
) -> list["Case"]:
    from training.evaluation.protocol import cases

    for pattern in patterns:
        named = [video for video in videos if video.matches([pattern])]
        if not named:
            raise ForeviewError(f"no video matches {pattern!r}; the first is {videos[0].key!r}")
        if not any(cases(named, not whole)) and any(cases(named, clips=False)):
            raise ForeviewError(f"{pattern!r} has no test clip: add --whole to score it")
    chosen = [video for video in videos if not patterns or video.matches(patterns)]
    if asked := list(cases(chosen, not whole, far)):
        if left_out := _too_short(chosen, whole):
            click.echo(left_out, err=True)
        return asked
    if any(cases(chosen, clips=False)):
        raise ForeviewError("these traces hold none of their set's test clips: add --whole")
    raise ForeviewError(f"nothing to score. {_too_short(chosen, whole)}")


def _too_short(videos: Sequence["Video"], whole: bool) -> str:
    """The viewings, and the parts of others, in which no moment can be scored."""
    from training.evaluation.protocol import TEST_CLIPS, cases

    left_out: dict[str, list[str]] = {"viewings": [], "parts of viewings": []}
    for video in videos:
        if not whole and video.name not in TEST_CLIPS.get(video.set, [video.name]):
            continue
        scored = Counter(case.trace.viewer for case in cases([video], not whole))
        for viewer, traces in Counter(trace.viewer for trace in video.traces).items():
            if scored[viewer] < traces:
                kind = "parts of viewings" if scored[viewer] else "viewings"
                left_out[kind].append(f"{viewer!r} in {video.key!r}")
    lines = [
        f"Left out {kind}: {len(names):,} ({', '.join(names[:_NAMED])}"
        f"{', …' if names[_NAMED:] else ''})\n"
        for kind, names in left_out.items()
        if names
    ]
    why = (
        "A trace must cover one second before a moment and five after, with no silence of over "
        "1 s. If a log has rows only on movement, import it with --gaps hold."
    )
    return "".join(lines) + why if lines else ""


def _tables(report: "Report", far: bool, details: bool, per_video: bool) -> Iterator[str]:
    from training.evaluation import tables

    rows = [scores for predictors in report.values() for scores in predictors.values()]
    yield tables.table(report)
    if any(scores["versus"] for scores in rows):
        yield tables.difference_table(report)
    if details:
        yield tables.table(report, intervals=True, notes=False)
        yield tables.table(report, tables.PROBABILITIES, notes=False)
        yield tables.table(report, tables.PAPER, notes=False)
    if any("far_missed" in scores for scores in rows):
        yield tables.table(report, tables.FAR, notes=False)
    elif far:
        yield "No trace is long enough to score the far windows."
    if per_video:
        yield tables.video_table(report)
