"""The deployed models in the database: the current one, a candidate on trial, and the previous."""

import hashlib
from typing import Literal, TypeAlias

import sqlalchemy as sql
from pydantic import BaseModel, Field

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.runner import Runner
from service.storage.database import MODELS, Database

Role: TypeAlias = Literal["current", "candidate", "previous"]


class ModelStatus(BaseModel):
    """What is deployed."""

    model: str = Field(description="The current model.")
    candidate: str | None = Field(description="The model on trial.")
    part: float | None = Field(description="The part of sessions that the candidate serves.")
    previous: str | None = Field(description="What a rollback returns to, when there is no trial.")


class Deployments:
    """Which model files replicas serve. With no current one, that is the shipped model."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def serving(self) -> dict[Role, tuple[str, float | None]]:
        """The digest and part of each model that replicas should serve. It is quick to ask."""
        query = sql.select(*MODELS.c["role", "digest", "part"]).where(MODELS.c.role != "previous")
        with self._database.transaction() as link:
            return {role: (digest, part) for role, digest, part in link.execute(query)}

    def file(self, role: Role = "current") -> bytes | None:
        with self._database.transaction() as link:
            file: bytes | None = link.scalar(sql.select(MODELS.c.file).where(MODELS.c.role == role))
        return file

    def by_digest(self, digest: str) -> bytes:
        with self._database.transaction() as link:
            query = sql.select(MODELS.c.file).where(MODELS.c.digest == digest).limit(1)
            file: bytes = link.execute(query).scalar_one()
        return file

    def current(self) -> bytes:
        return self.file() or SHIPPED_MODEL.read_bytes()

    def status(self) -> ModelStatus:
        _, part = self.serving().get("candidate", (None, None))
        candidate, previous = self.file("candidate"), self.file("previous")
        return ModelStatus(
            model=_name(self.current()),
            candidate=_name(candidate) if candidate else None,
            part=part,
            previous=_name(previous) if previous else None,
        )

    def deploy(self, file: bytes, file_name: str = "the upload", part: float | None = None) -> None:
        """Makes this the current model if it runs, ending any trial; with `part`, the candidate."""
        Runner(file_name, "cpu", file)
        current = self.current()
        if part and file == current:
            raise ForeviewError(f"{file_name} is the current model, so there is nothing to try")
        with self._database.transaction(write=True) as link:
            link.execute(MODELS.delete().where(MODELS.c.role == "candidate"))
            if part:
                link.execute(MODELS.insert(), model_row("candidate", file) | {"part": part})
            elif file != current:  # deploying a model twice must not cost the way back
                link.execute(MODELS.delete())
                link.execute(MODELS.insert(), model_row("previous", current))
                # A copy of the shipped model would outlast an upgrade.
                if file != SHIPPED_MODEL.read_bytes():
                    link.execute(MODELS.insert(), model_row("current", file))

    def promote(self) -> None:
        if (candidate := self.file("candidate")) is None:
            raise ForeviewError("no candidate is on trial: deploy one with a part first")
        self.deploy(candidate, "the candidate")

    def roll_back(self) -> None:
        """Ends a trial. Without one, swaps the current model and the previous."""
        with self._database.transaction(write=True) as link:
            if link.execute(MODELS.delete().where(MODELS.c.role == "candidate")).rowcount:
                return
        if (previous := self.file("previous")) is None:
            raise ForeviewError("no model has been deployed, so there is none to go back to")
        self.deploy(previous, "the previous model")


def model_row(role: str, file: bytes) -> dict[str, object]:
    return {"role": role, "digest": hashlib.sha256(file).hexdigest(), "file": file}


def _name(file: bytes) -> str:
    try:
        return Runner("it", "cpu", file).name
    except ForeviewError as error:
        return f"a file that does not load ({error})"
