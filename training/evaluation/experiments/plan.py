"""Which runs make up which experiment."""

from typing import Any, Literal

from pydantic import BaseModel, Field, PositiveInt, ValidationError

from model.errors import ForeviewError
from training.fit.config import Config, read_toml


class Run(BaseModel, extra="forbid"):
    """How a model is trained, and the inputs that it is scored without."""

    config: Config
    withheld: tuple[Literal["content", "audience"], ...] = ()


class Experiment(BaseModel, extra="forbid"):
    """Runs to compare with the first of them, each as its changes to the plan's config."""

    title: str
    per_video: bool = False
    # With these, the table gives the accuracy over windows of each length.
    windows_s: list[Literal[1, 2, 3, 4, 5]] = []
    runs: dict[str, dict[str, Any]] = Field(min_length=1)


class Plan(BaseModel, extra="forbid"):
    """What an experiments file holds."""

    base: str
    changes: dict[str, Any] = {}
    every: PositiveInt = 1
    experiments: dict[str, Experiment]

    def runs(self, experiment: Experiment) -> dict[str, Run]:
        base, found = _changed(read_toml(self.base), self.changes), {}
        for name, changes in experiment.runs.items():
            config = _changed(base, changes)
            withheld = config.pop("withheld", ())
            found[name] = Run.model_validate({"config": config, "withheld": withheld})
        return found


def _changed(config: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return config | changes | {"network": config.get("network", {}) | changes.get("network", {})}


def read_plan(source: str) -> Plan:
    try:
        plan = Plan.model_validate(read_toml(source))
        # A mistake in the last run should not wait for the others to train.
        for experiment in plan.experiments.values():
            plan.runs(experiment)
    except ValidationError as error:
        raise ForeviewError.invalid(source, error) from None
    return plan
