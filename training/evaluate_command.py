"""`foreview evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from model import options
from training.commands import traces_argument

if TYPE_CHECKING:
    from model.runner import Device


@click.command()
@traces_argument
@click.option("--model", type=options.EXISTING_FILE, help="[default: the shipped model]")
@click.option("--json", "json_file", type=options.NEW_FILE, help="Also write the scores here.")
@options.device
def evaluate(
    traces: tuple[Path, ...], model: Path | None, json_file: Path | None, device: "Device"
) -> None:
    """Score a model file on trace files or folders, beside a head that stays still."""
    from model.predictor import Predictor
    from model.runner import SHIPPED_MODEL, Runner
    from model.traces import read_videos
    from training.evaluate import Forecaster, evaluate, table
    from training.forecasts import ModelForecaster, still
    from training.protocol import MAX_AUDIENCE, cases

    predictor = Predictor(Runner(model or SHIPPED_MODEL, device))
    forecasters: dict[str, Forecaster] = {
        "still": still,
        "motion alone": ModelForecaster(predictor),
        "with audience": ModelForecaster(predictor, MAX_AUDIENCE),
    }
    report = evaluate(cases(read_videos(traces)), forecasters)
    click.echo(table(report))
    if json_file:
        json_file.write_text(json.dumps(report, indent=1))
