"""The model that is serving, replaced between two batches when its file changes."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.predictor import Predictor
from model.runner import Device, Runner
from service import background
from service.settings import Settings
from service.storage.model_folder import ModelFolder
from service.telemetry import metrics

log = logging.getLogger("foreview.model")

MAX_BATCH = 128
# A batch should take no longer than this in the model.
_BATCH_S = 0.02
# A model that needs longer than this for one prediction would hold up the event loop.
_SLOW_S = 0.002


class ServingModel:
    def __init__(self, path: Path, device: Device) -> None:
        runner = Runner(path, device)
        self.predictor, self.name = Predictor(runner), runner.name
        self.labels = (runner.name, runner.info.preset, runner.device)
        alone_s = min(self._time(runner) for _ in range(3))
        slow = alone_s > _SLOW_S
        self.max_batch = max(int(_BATCH_S / alone_s), 1) if slow else MAX_BATCH
        self.thread = ThreadPoolExecutor(1, "model") if slow or runner.device == "cuda" else None

    @staticmethod
    def _time(runner: Runner) -> float:
        inputs, start = runner.info.contract.blank_inputs(1), perf_counter()
        runner.run(inputs)
        return perf_counter() - start


class Models:
    """Follows `--model` if given, else the data folder's deployed model, else the shipped one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._folder = ModelFolder(settings.data)
        self._seen = self._stamp()
        try:
            self.current = ServingModel(self._seen[0], settings.device)
        except ForeviewError as error:
            if settings.model or self._seen[0] == SHIPPED_MODEL:
                raise
            # One bad file in a shared folder must not keep every replica from starting.
            background.report("model", error)
            self.current = ServingModel(SHIPPED_MODEL, settings.device)
        self._announce()

    async def follow(self) -> None:
        stamp = await asyncio.to_thread(self._stamp)
        if stamp == self._seen:
            return
        self._seen = stamp
        model = await asyncio.to_thread(ServingModel, stamp[0], self._settings.device)
        metrics.MODEL.labels(*self.current.labels).set(0)
        self.current = model
        self._announce()

    def _stamp(self) -> tuple[Path, object]:
        path = self._settings.model or self._folder.path()
        try:
            status = path.stat()
        except FileNotFoundError:
            return path, None
        return path, (status.st_ino, status.st_mtime_ns, status.st_size)

    def _announce(self) -> None:
        metrics.MODEL.labels(*self.current.labels).set(1)
        log.info("serving model %s (preset %s) on device %s", *self.current.labels)
