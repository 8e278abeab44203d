"""The `foreview` command. Subcommands import their work late, so that help is quick."""

from typing import Any

import click

import loadtest.commands
import service.cli.database
import service.cli.gpu
import service.cli.models
import service.cli.serve
import service.cli.videos
import training.cli.evaluate
import training.cli.traces
import training.cli.train
from model.errors import ForeviewError
from service.process import use_widest_kernels

_EXTRAS = dict.fromkeys(
    ("matplotlib", "onnx", "onnxscript", "sklearn", "statsmodels", "tensorboard", "torch"), "train"
)


class _Foreview(click.Group):
    """The command's group, which words errors for users."""

    def invoke(self, ctx: click.Context) -> Any:
        """Shows a user's mistake as one line, and keeps tracebacks for ours."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (ForeviewError, OSError) as error:
            raise click.ClickException(str(error)) from None
        except ModuleNotFoundError as error:
            if (extra := _EXTRAS.get(error.name or "")) is None:
                raise
            raise click.ClickException(
                f'this needs {error.name}: run `pip install ".[{extra}]"` in Foreview\'s checkout'
            ) from None


@click.group(cls=_Foreview, context_settings={"show_default": True})
@click.version_option(package_name="foreview")
def main() -> None:
    """Real-time viewport prediction for 360° video."""
    use_widest_kernels()


for _command in (
    loadtest.commands.benchmark,
    loadtest.commands.loadtest,
    service.cli.serve.serve,
    service.cli.serve.token,
    service.cli.models.models,
    service.cli.gpu.check_gpu,
    service.cli.database.database,
    service.cli.videos.videos,
    training.cli.train.train,
    training.cli.train.export,
    training.cli.train.experiments,
    training.cli.evaluate.evaluate,
    training.cli.traces.traces,
):
    main.add_command(_command)

if __name__ == "__main__":
    main()
