"""`foreview train` and `export`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from service.cli import options

if TYPE_CHECKING:
    from model.runner import Device

traces_argument = click.argument("traces", nargs=-1, required=True, type=options.EXISTING_PATH)


@click.command()
@traces_argument
@click.option(
    "--config",
    metavar="FILE|NAME",
    help="A TOML file, or realtime, realtime-refine, paper or paper-small.",
)
@click.option(
    "--from",
    "base",
    metavar="[FILE]",
    is_flag=False,
    flag_value="shipped",
    type=options.MODEL_FILE,
    help="Fine-tune this model file; with none, or `shipped`, the shipped one.",
)
@click.option("--out", type=options.FOLDER, default="runs/latest", help="The run's folder.")
@click.option("--steps", type=click.IntRange(1), help="Overrides the config's.")
@click.option("--seed", type=click.IntRange(0), help="Overrides the config's.")
@options.storage
@options.device
def train(
    traces: tuple[Path, ...], config: str | None, base: Path | None, out: Path, storage: Path | str,
    device: "Device", **overrides: int | None,
) -> None:  # fmt: skip
    """Train a model on trace files or folders. Run it again to resume."""
    from model.formats.trace import read_videos
    from service.storage.cubes import Cubes
    from training.fit.base_model import BaseModelFile
    from training.fit.checkpoint import FILE_NAME, Checkpoint
    from training.fit.config import Config, read_config
    from training.fit.processes import this_process
    from training.fit.train import Trainer

    settings, start = read_config(config) if config else Config(), None
    if base:
        start = BaseModelFile.read(base)
        settings = settings.for_fine_tuning(start.preset)
    elif not config and (out / FILE_NAME).exists():
        # Defaults, named configs and the shipped model may all have changed since the run began.
        state = Checkpoint.load(out)
        settings, start = state.config, BaseModelFile.behind(state)
    settings = settings.model_copy(update={k: v for k, v in overrides.items() if v is not None})
    with this_process(device) as process, _logging(process.leads):
        state = Trainer(
            read_videos(traces), Cubes(options.opened(storage)), settings, process, start
        ).run(out)
    if process.leads and not state.best_step:
        click.echo("No step improved on the first weights, so those are what the run exports.")
    if process.leads:
        click.echo(f"Next: foreview export {out} --out model.onnx")


@click.command()
@click.argument("run", type=options.EXISTING_PATH, default="runs/latest")
@click.option(
    "--out", type=options.NewFile(".onnx"), default="model.onnx", help="The file to write."
)
@options.force
@click.option("--name", help="What replies and metrics call the model.  [default: its preset]")
@click.option(
    "--score",
    type=options.EXISTING_PATH,
    multiple=True,
    metavar="TRACES",
    help="Evaluate on these traces, and keep the scores in the file.",
)
def export(run: Path, out: Path, force: bool, name: str | None, score: tuple[Path, ...]) -> None:
    """Write a run's best weights as one ONNX file, checked against torch."""
    from model.formats.trace import read_videos
    from training.fit.checkpoint import Checkpoint
    from training.fit.export import export

    options.keep_unless(force, out)
    state = Checkpoint.load(run)
    export(state, out, name or state.config.network.preset, read_videos(score) if score else [])
    click.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB), from step {state.best_step:,}")


@click.command()
@traces_argument
@click.option("--config", default="experiments", metavar="FILE|NAME", help="The list of runs.")
@click.option("--runs", type=options.FOLDER, default="runs/experiments", help="Keeps the models.")
@click.option("--out", type=options.FOLDER, default="docs/experiments", help="Gets the results.")
@options.storage
@options.device
def experiments(
    traces: tuple[Path, ...],
    config: str,
    runs: Path,
    out: Path,
    storage: Path | str,
    device: "Device",
) -> None:
    """Run the paper's experiments, and write their tables. Run it again to resume."""
    from model.formats.trace import read_videos
    from service.storage.cubes import Cubes
    from training.evaluation.experiments.plan import read_plan
    from training.evaluation.experiments.report import write_report
    from training.evaluation.experiments.runs import Laboratory
    from training.fit.processes import this_process

    plan = read_plan(config)
    with this_process(device) as process, _logging(True):
        cubes = Cubes(options.opened(storage))
        laboratory = Laboratory(read_videos(traces), cubes, process, runs, plan.every)
        click.echo(f"Wrote {write_report(plan, laboratory, out)}")


@contextmanager
def _logging(speaks: bool) -> Iterator[None]:
    from tqdm.contrib.logging import logging_redirect_tqdm

    logging.basicConfig(format="%(message)s")
    logging.getLogger("foreview").setLevel(logging.INFO if speaks else logging.ERROR)
    with logging_redirect_tqdm():
        yield
