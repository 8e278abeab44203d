"""`foreview train` and `export`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from model import options

if TYPE_CHECKING:
    from model.runner import Device

traces_argument = click.argument("traces", nargs=-1, required=True, type=options.EXISTING_PATH)


@click.command()
@traces_argument
@click.option("--config", type=options.EXISTING_FILE, help="A TOML file of settings.")
@click.option("--out", type=options.FOLDER, default="runs/latest", help="The run's folder.")
@click.option("--steps", type=click.IntRange(1), help="Overrides the config's.")
@click.option("--seed", type=click.IntRange(0), help="Overrides the config's.")
@options.data
@options.device
def train(
    traces: tuple[Path, ...], config: Path | None, out: Path, data: Path, device: "Device",
    **overrides: int | None,
) -> None:  # fmt: skip
    """Train a model on trace files or folders. Run it again to resume."""
    from tqdm.contrib.logging import logging_redirect_tqdm

    from model.cubes import CubeFolder
    from model.traces import read_videos
    from training import train as loop
    from training.config import Config, read_config

    settings = read_config(config) if config else Config()
    settings = settings.model_copy(update={k: v for k, v in overrides.items() if v is not None})
    logging.basicConfig(format="%(message)s")
    logging.getLogger("foreview").setLevel(logging.INFO)
    with logging_redirect_tqdm():
        loop.train(read_videos(traces), CubeFolder(data), settings, out, loop.pick_device(device))
    click.echo(f"Next: foreview export {out} --out model.onnx")


@click.command()
@click.argument("run", type=options.EXISTING_PATH, default="runs/latest")
@click.option("--out", type=options.NEW_FILE, default="model.onnx")
@click.option("--name", help="What replies and metrics call the model.  [default: its preset]")
def export(run: Path, out: Path, name: str | None) -> None:
    """Write a run's best weights as one ONNX file, checked against torch."""
    from training.checkpoint import Checkpoint
    from training.export import export

    state = Checkpoint.load(run)
    export(state, out, name or state.config.network.preset)
    click.echo(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB), from step {state.best_step:,}")
