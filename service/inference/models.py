"""The models that are serving, replaced between two batches when others are deployed."""

import hashlib
import logging
import timeit
from concurrent.futures import ThreadPoolExecutor

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.predictor import Predictor
from model.runner import Runner
from service import background
from service.settings import Settings
from service.storage.deployments import Deployments, Role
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
        slow = _time(runner, 1) > _SLOW_S
        self.thread = ThreadPoolExecutor(1, "model") if slow or runner.device == "cuda" else None
        # Each size is timed, since on a GPU a large batch costs hardly more than a small one.
        self.max_batch = 1 if slow else MAX_BATCH
        while self.max_batch < MAX_BATCH and _time(runner, 2 * self.max_batch) <= _BATCH_S:
            self.max_batch *= 2


def _time(runner: Runner, batch: int) -> float:
    inputs = runner.info.contract.blank_inputs(batch)
    return min(timeit.repeat(lambda: runner.run(inputs), number=1, repeat=3))


class Models:
    """Follows `--model` if given; else what is deployed, with the shipped model as the default."""

    def __init__(self, settings: Settings, deployments: Deployments) -> None:
        self._path, self._device, self._deployments = settings.model, settings.device, deployments
        self._serving: dict[Role, ServingModel] = {}
        self._part = 0.0
        # By version. A file that does not load is None, so that it is tried only once.
        self._loaded: dict[object, ServingModel | None] = {}
        self._use(*self._read())

    @property
    def current(self) -> ServingModel:
        return self._serving["current"]

    def max_batch(self) -> int:
        return min(model.max_batch for model in self._serving.values())

    def for_session(self, session: str) -> tuple[Role, ServingModel]:
        """The same on every replica. A session that has the candidate keeps it as `part` rises."""
        if self._part:
            rank = hashlib.blake2b(session.encode(), digest_size=4).digest()
            if int.from_bytes(rank) < self._part * 2**32:
                return "candidate", self._serving["candidate"]
        return "current", self._serving["current"]

    async def follow(self) -> None:
        self._use(*await background.in_thread(self._read))

    def _read(self) -> tuple[dict[Role, ServingModel], float]:
        """What should serve now, loaded, and the candidate's part."""
        wanted: dict[Role, tuple[object, float | None]] = {"current": (self._stamp(), None)}
        if self._path is None:
            wanted |= self._deployments.serving()
        self._loaded = {
            version: self._loaded[version] if version in self._loaded else self._load(role, version)
            for role, (version, _) in wanted.items()
        }
        serving = {role: m for role, (version, _) in wanted.items() if (m := self._loaded[version])}
        # One bad deployment must neither stop a replica, nor keep it from starting.
        if "current" not in serving:
            before = self._serving.get("current")
            serving["current"] = before or ServingModel(Runner(SHIPPED_MODEL, self._device))
        return serving, (wanted["candidate"][1] or 0.0) if "candidate" in serving else 0.0

    def _stamp(self) -> object:
        """Changes when the file of `--model` does."""
        if self._path is None or not self._path.exists():
            return None
        status = self._path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _load(self, role: Role, version: object) -> ServingModel | None:
        file = self._deployments.by_digest(version) if isinstance(version, str) else None
        source = self._path or (SHIPPED_MODEL if file is None else f"the {role} model")
        try:
            return ServingModel(Runner(source, self._device, file))
        except ForeviewError as error:
            if file is None and not self._serving:
                raise
            background.report("model", error)
            return None

    def _use(self, serving: dict[Role, ServingModel], part: float) -> None:
        for role, model in self._serving.items() - serving.items():
            metrics.MODEL.labels(*model.labels, role).set(0)
        for role, model in serving.items() - self._serving.items():
            metrics.MODEL.labels(*model.labels, role).set(1)
            log.info("serving model %s (preset %s) on device %s, as the %s", *model.labels, role)
        self._serving, self._part = serving, part
