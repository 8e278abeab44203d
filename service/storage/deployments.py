"""The deployed model in the database, and the one before it."""

import hashlib
from typing import Any

import sqlalchemy as sql

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.runner import Runner
from service.storage.database import MODELS, Database


class Deployments:
    """Which model file replicas serve. With no current one, that is the shipped model."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def digest(self) -> str | None:
        """That of the current model, which is quick to ask for."""
        digest: str | None = self._read(MODELS.c.digest, "current")
        return digest

    def file(self, role: str = "current") -> bytes | None:
        file: bytes | None = self._read(MODELS.c.file, role)
        return file

    def deploy(self, file: bytes, file_name: str = "the upload") -> str:
        """Makes this the current model, if it loads and runs. Returns its name."""
        name, shipped = Runner(file_name, "cpu", file).name, SHIPPED_MODEL.read_bytes()
        # Deploying a model twice must not cost the way back.
        if (current := self.file() or shipped) != file:
            with self._database.transaction(write=True) as link:
                link.execute(MODELS.delete())
                link.execute(MODELS.insert(), model_row("previous", current))
                # A copy of the shipped model would outlast an upgrade.
                if file != shipped:
                    link.execute(MODELS.insert(), model_row("current", file))
        return name

    def roll_back(self) -> str:
        """Swaps the current model and the one before it."""
        if (previous := self.file("previous")) is None:
            raise ForeviewError("no model has been deployed, so there is none to go back to")
        return self.deploy(previous, "the previous model")

    def _read(self, column: sql.Column[Any], role: str) -> Any:
        with self._database.transaction() as link:
            return link.scalar(sql.select(column).where(MODELS.c.role == role))


def model_row(role: str, file: bytes) -> dict[str, str | bytes]:
    return {"role": role, "digest": hashlib.sha256(file).hexdigest(), "file": file}
