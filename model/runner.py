"""A model file, running in onnxruntime."""

import hashlib
import json
import logging
import shutil
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
from pydantic import ValidationError

from model import SHIPPED_MODEL
from model.arrays import Floats
from model.errors import ForeviewError
from model.features.audience import COLUMNS, ROWS
from model.formats import model_file
from model.padding import PaddedSession
from model.runtime import InferenceSession, cpu_session, cuda_session

Device: TypeAlias = Literal["auto", "cpu", "cuda"]

log = logging.getLogger("foreview.model")


class Runner:
    """Construction succeeds only if the file is a model that runs on the device asked for."""

    def __init__(
        self, path: Path | str = SHIPPED_MODEL, device: Device = "auto", graph: bytes | None = None
    ) -> None:
        """Given the file's bytes as `graph`, `path` only names it in messages."""
        path = Path(path)
        try:
            graph = path.read_bytes() if graph is None else graph
        except OSError as error:
            raise ForeviewError(f"cannot read the model {path}: {error.strerror}") from None
        self._session = cpu_session(graph, path)
        self.info = _read_info(self._session, path)
        self._input_names = self.info.contract.input_names
        self.name = f"{self.info.name}-{hashlib.sha256(graph).hexdigest()[:8]}"
        self.device = "cpu"
        self._padded: PaddedSession | None = None
        self._check(path)

        if device == "cuda" or (device == "auto" and shutil.which("nvidia-smi")):
            try:
                self._move_to_cuda(graph, path)
            except ForeviewError as error:
                if device == "cuda":
                    raise
                self._padded, self.device = None, "cpu"
                # onnxruntime's own errors run over several lines.
                log.warning("running on the CPU: %s", " ".join(str(error).split()))

    def run(self, inputs: tuple[Floats, ...]) -> tuple[Floats, Floats]:
        """The contract's outputs, from its inputs."""
        if self._padded:
            return self._padded.run(inputs)
        mixture, direction = self._session.run(
            model_file.OUTPUTS, dict(zip(self._input_names, inputs, strict=True))
        )
        return mixture, direction

    def _move_to_cuda(self, graph: bytes, path: Path) -> None:
        session = cuda_session(graph)
        try:
            self._padded, self.device = PaddedSession(session, self.info.contract, "cuda"), "cuda"
        except Exception as error:  # onnxruntime's errors share no base class
            raise ForeviewError(f"{path} does not run on CUDA: {error}") from None
        self._check(path)

    def _check(self, path: Path) -> None:
        try:
            mixture, direction = self.run(self.info.contract.probe_inputs(1))
        except Exception as error:
            raise ForeviewError(f"{path} does not run on {self.device}: {error}") from None
        instants = len(self.info.contract.future_instants_s)
        if mixture.shape[:-1] != (1, instants, 5) or direction.shape != (1, instants, 2):
            raise ForeviewError(f"{path} does not give the outputs that it states")
        found, stated = model_file.fingerprint(mixture), self.info.fingerprint
        same = len(found) == len(stated) and np.allclose(found, stated, rtol=0.02, atol=0.002)
        if not (same and np.isfinite(direction).all()):
            # A file reaches CUDA only after it has passed on the CPU.
            fault = "is damaged" if self.device == "cpu" else "goes wrong on CUDA"
            raise ForeviewError(f"{path} {fault}: it does not predict as it did when exported")


def _read_info(session: InferenceSession, path: Path) -> model_file.ModelInfo:
    try:
        text = session.get_modelmeta().custom_metadata_map[model_file.METADATA_KEY]
        version = json.loads(text)["format_version"]
    except (ValueError, LookupError, TypeError):
        raise ForeviewError(f"{path} is not a model that `foreview export` wrote") from None
    if version not in range(1, model_file.FORMAT_VERSION + 1):
        raise ForeviewError(
            f"{path} has format version {version}, "
            f"and this Foreview reads 1 to {model_file.FORMAT_VERSION}"
        )
    try:
        info = model_file.ModelInfo.model_validate_json(text)
    except ValidationError as error:
        raise ForeviewError.invalid(f"{path} has damaged metadata", error) from None
    if info.contract.map_shape != (ROWS, COLUMNS):
        raise ForeviewError(f"{path} reads maps of {info.contract.map_shape}, not {ROWS, COLUMNS}")
    return info
