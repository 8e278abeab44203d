"""The model that is serving, replaced between two batches when another is deployed."""

import logging
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.predictor import Predictor
from model.runner import Runner
from service import background
from service.settings import Settings
from service.storage.database import StorageError
from service.storage.deployments import Deployments
from service.telemetry import metrics

log = logging.getLogger("foreview.model")

MAX_BATCH = 128
# A batch should take no longer than this in the model.
_BATCH_S = 0.02
# A model that needs longer than this for one prediction would hold up the event loop.
_SLOW_S = 0.002


class ServingModel:
    """A loaded model, with the largest batch that suits its speed, and a thread if it is slow."""

    def __init__(self, runner: Runner) -> None:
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
    """Follows `--model` if given, else the deployed model, else the shipped one."""

    def __init__(self, settings: Settings, deployments: Deployments) -> None:
        self._path, self._device, self._deployments = settings.model, settings.device, deployments
        self._seen = self._version()
        try:
            self.current = self._load()
        except ForeviewError as error:
            if self._path or self._seen is None:
                raise
            # One bad deployment must not keep every replica from starting.
            background.report("model", error)
            self.current = ServingModel(Runner(SHIPPED_MODEL, self._device))
        self._announce()

    async def follow(self) -> None:
        if (version := await background.in_thread(self._version)) == self._seen:
            return
        seen, self._seen = self._seen, version  # a bad file is tried only once
        try:
            model = await background.in_thread(self._load)
        except StorageError:
            self._seen = seen
            raise
        metrics.MODEL.labels(*self.current.labels).set(0)
        self.current = model
        self._announce()

    def _version(self) -> object:
        if self._path is None:
            return self._deployments.digest()
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _load(self) -> ServingModel:
        if self._path is None and (file := self._deployments.file()) is not None:
            return ServingModel(Runner("the deployed model", self._device, file))
        return ServingModel(Runner(self._path or SHIPPED_MODEL, self._device))

    def _announce(self) -> None:
        metrics.MODEL.labels(*self.current.labels).set(1)
        log.info("serving model %s (preset %s) on device %s", *self.current.labels)
