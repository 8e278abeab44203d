"""The deployed model under a data folder, and the one before it."""

import tempfile
from pathlib import Path

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.formats.atomic import atomic_write
from model.runner import Runner


class ModelFolder:
    def __init__(self, data: Path) -> None:
        self._current = data / "models" / "current.onnx"
        self._previous = data / "models" / "previous.onnx"

    def path(self) -> Path:
        """The model that replicas should serve."""
        return self._current if self._current.exists() else SHIPPED_MODEL

    def deploy(self, graph: bytes, file_name: str = "the upload") -> str:
        """Makes this the current model, if it loads and runs. Returns its name."""
        with tempfile.TemporaryDirectory() as folder:
            (draft := Path(folder, "model.onnx")).write_bytes(graph)
            try:
                name = Runner(draft, "cpu").name
            except ForeviewError as error:
                raise ForeviewError(str(error).replace(str(draft), file_name)) from None
        # Deploying a model twice must not cost the way back.
        if (current := self.path().read_bytes()) != graph:
            for path, data in ((self._previous, current), (self._current, graph)):
                with atomic_write(path) as file:
                    file.write(data)
        # A copy of the shipped model would outlast an upgrade.
        if graph == SHIPPED_MODEL.read_bytes():
            self._current.unlink(missing_ok=True)
        return name

    def roll_back(self) -> str:
        """Swaps the current model and the one before it."""
        if not self._previous.exists():
            raise ForeviewError("no model has been deployed, so there is none to go back to")
        return self.deploy(self._previous.read_bytes(), str(self._previous))
