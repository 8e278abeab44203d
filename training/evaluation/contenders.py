"""The rows that model files get in a table, and which of them are compared."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from pathlib import Path

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.predictor import Predictor
from model.runner import Device, Runner
from service.storage.cubes import Cubes
from training.evaluation.forecasts import ModelForecaster
from training.evaluation.protocol import MAX_AUDIENCE, Forecaster


def load_models(
    models: Sequence[Path | str], device: Device, deployed: Callable[[], bytes]
) -> dict[str, Predictor]:
    """Files, or the word `deployed`. Each goes by its name, or by its path where names repeat."""
    models = models or [SHIPPED_MODEL]
    names = [Path(model).name for model in models]
    if len(set(names)) < len(names):
        names = list(map(str, models))
    if len(set(names)) < len(names):
        raise ForeviewError("--model names the same model twice")
    return {
        name: Predictor(Runner(model, device, None if isinstance(model, Path) else deployed()))
        for name, model in zip(names, models, strict=True)
    }


def model_rows(
    predictors: Mapping[str, Predictor], audiences: Sequence[int], cubes: Cubes | None = None
) -> tuple[dict[str, Forecaster], list[tuple[str, str]]]:
    """Each model at each audience, with and without cubes; and later models against the first."""
    rows: dict[str, Forecaster] = {}
    pairs = []
    for audience, content in product(audiences, [None, cubes] if cubes else [None]):
        inputs = _inputs(audience, content is not None)
        names = [f"{model}, {inputs}" for model in predictors] if len(predictors) > 1 else [inputs]
        for name, predictor in zip(names, predictors.values(), strict=True):
            rows[name] = ModelForecaster(predictor, audience, content)
        pairs += [(name, names[0]) for name in names[1:]]
    return rows, pairs


def _inputs(audience: int, content: bool) -> str:
    crowd = "audience" if audience == MAX_AUDIENCE else f"audience of {audience}"
    extras = [crowd] * bool(audience) + ["content"] * content
    return f"with {' and '.join(extras)}" if extras else "motion alone"
