"""Which runs make up which experiment."""

from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from model.errors import ForeviewError
from training.fit.config import Config, read_toml


class Experiment(BaseModel, extra="forbid"):
    title: str
    per_video: bool = False
    runs: dict[str, dict[str, Any]]


class Plan(BaseModel, extra="forbid"):
    base: str
    every: PositiveInt = 1
    experiments: dict[str, Experiment]

    def runs(self) -> dict[tuple[str, str], Config]:
        """By experiment and run."""
        base = read_toml(self.base)
        return {
            (key, name): Config.model_validate(
                base | changes | {"network": base.get("network", {}) | changes.get("network", {})}
            )
            for key, experiment in self.experiments.items()
            for name, changes in experiment.runs.items()
        }


def read_plan(source: str) -> Plan:
    try:
        plan = Plan.model_validate(read_toml(source))
        plan.runs()  # a mistake in the last run should not wait for the others to train
    except ValidationError as error:
        raise ForeviewError.invalid(source, error) from None
    return plan
