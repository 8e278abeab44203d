"""The training loop."""

import logging
import math
import zlib
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from copy import deepcopy
from functools import reduce
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from model.arrays import Ints
from model.errors import ForeviewError
from model.formats.trace import Video
from service.storage.cubes import Cubes
from training.data.content import cube_of
from training.data.samples import Batch, Samples
from training.data.split import split
from training.fit.base_model import BaseModelFile
from training.fit.checkpoint import FILE_NAME, Checkpoint
from training.fit.config import Config
from training.fit.losses import OBJECTIVES
from training.fit.optimizer import Optimizer
from training.fit.processes import Process

log = logging.getLogger("foreview.train")


class Trainer:
    """One run: its network, its samples, and the steps from one checkpoint to the next."""

    def __init__(
        self,
        videos: Sequence[Video],
        cubes: Cubes,
        config: Config,
        process: Process,
        base: BaseModelFile | None = None,
    ) -> None:
        self.config, self.process = config, process
        torch.manual_seed(config.seed)
        self.network = config.network.build().to(process.device)
        if config.bfloat16 and hasattr(self.network, "transformer"):
            # Only the transformer: angles need more digits than bfloat16 has.
            mixed = torch.autocast(process.device.type, torch.bfloat16)
            self.network.transformer.forward = mixed(self.network.transformer.forward)  # type: ignore[method-assign]
        self.optimizer = Optimizer(self.network, config)
        self.objective, self.contract = OBJECTIVES[config.network.preset], self.network.contract

        parts = split(videos, config)
        self.data = parts.describe()
        used = {video.key: video for video in parts.training + parts.validation}
        content = {key: cube.model_maps() for key, v in used.items() if (cube := cube_of(v, cubes))}
        self.checksum = _checksum(used.values(), content.values())
        held = f"{len(parts.validation)} other videos"
        if parts.viewers:
            held = f"{len(parts.viewers)} held-out viewers of the same videos"
        log.info("training on %d videos, validating on %s", len(parts.training), held)
        left_out = sorted(video.key for video in videos if video.key not in used)
        log.info("left out: %s", ", ".join(left_out) or "no video")
        for name in config.set_weights.keys() - {video.set for video in videos}:
            log.warning("set_weights names %r, but no set has that name", name)
        log.info("%d videos have content cubes; device %s", len(content), process.device)

        self.samples = Samples(parts.training, content, self.contract, config)
        if base:
            self.network.load_state_dict(base.weights)
            self.samples.general_prior = np.array(base.general_prior, np.float32)
            self.data["inherited"] = base.lineage
        held_out = Samples(parts.validation, content, self.contract, config, parts.viewers)
        held_out.general_prior = self.samples.general_prior
        self.check_count = math.ceil(config.validation_samples / config.batch_size)
        self.checks = [
            self._draw(held_out, config.batch_size, [index])
            for index in range(process.rank, self.check_count, process.count)
        ]

    def run(self, folder: Path) -> Checkpoint:
        """Trains into the folder, or carries on from the checkpoint there."""
        config, leads = self.config, self.process.leads
        state = self._resume(folder) if (folder / FILE_NAME).exists() else self._begin()
        shared = self.process.share(self.network)
        board = SummaryWriter(folder, purge_step=state.step + 1) if leads else None
        bar = tqdm(total=config.steps, initial=state.step, disable=None if leads else True)
        with board or nullcontext(), bar:
            while state.step < config.steps and not _stalled(state):
                losses = {"training": self._step(shared, state.step)}
                state.step += 1
                bar.update()
                if state.step % config.validate_every == 0 or state.step == config.steps:
                    losses["validation"] = self._take_stock(state, folder)
                for name, loss in losses.items():
                    if board and (len(losses) > 1 or state.step % 20 == 0):
                        board.add_scalar(f"loss/{name}", loss, state.step)
        if state.step < config.steps:
            log.info("stopped early: no better validation loss since step %d", state.best_step)
        return state

    def _begin(self) -> Checkpoint:
        # The first weights count as the best, so fine-tuning cannot end worse than it began.
        loss, weights = self._validate(), deepcopy(self.network.state_dict())
        log.info("step 0: validation loss %.4f", loss)
        prior = self.samples.general_prior.tolist()
        return Checkpoint(self.config, self.data, self.checksum, prior, 0, {}, [], 0, loss, weights)

    def _resume(self, folder: Path) -> Checkpoint:
        state = Checkpoint.load(folder)
        changed = [name for name, value in self.config if value != getattr(state.config, name)]
        if changed or (state.data, state.checksum) != (self.data, self.checksum):
            raise ForeviewError(
                f"{folder} holds a run with other {', '.join(changed) or 'data'}: "
                "resume it on the same data without --config, --from, --steps and --seed, "
                "or choose another --out"
            )
        log.info("resuming at step %d", state.step)
        # Another release draws other samples, so its losses would not compare with those to come.
        self.network.load_state_dict(state.best_weights)
        state.best_loss = self._validate()
        self.network.load_state_dict(state.weights)
        self.optimizer.load(state.optimizers)
        return state

    def _step(self, shared: torch.nn.Module, step: int) -> float:
        # Each step has its own seed, so a resumed run is the run that was interrupted.
        count = math.ceil(self.config.batch_size / self.process.count)
        batch = self._draw(self.samples, count, [self.config.seed, step, self.process.rank])
        torch.autograd.backward(loss := self._loss(shared, batch))
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimizer.step(step)
        return loss.item()

    def _take_stock(self, state: Checkpoint, folder: Path) -> float:
        if not math.isfinite(loss := self._validate()):
            raise ForeviewError(f"training diverged by step {state.step}: lower learning_rate")
        state.weights, state.optimizers = self.network.state_dict(), self.optimizer.states()
        if loss < state.best_loss:
            state.best_step, state.best_loss = state.step, loss
            state.best_weights = deepcopy(state.weights)
        if self.process.leads:
            state.save(folder)
        log.info("step %d: validation loss %.4f, best %.4f", state.step, loss, state.best_loss)
        return loss

    @torch.no_grad()
    def _validate(self) -> float:
        self.network.eval()
        total = sum(self._loss(self.network, batch).item() for batch in self.checks)
        self.network.train()
        return self.process.total(total) / self.check_count

    def _draw(self, samples: Samples, count: int, seed: list[int]) -> Batch:
        rng = np.random.default_rng(seed)
        return samples.draw(rng, count, self.objective.instants(rng, self.contract))

    def _loss(self, network: torch.nn.Module, batch: Batch) -> torch.Tensor:
        inputs = (torch.as_tensor(array, device=self.process.device) for array in batch.inputs)
        return self.objective.loss(network(*inputs), batch, self.contract)


def _checksum(videos: Iterable[Video], cubes: Iterable[Ints]) -> int:
    """So that a run is not resumed on other data under the same names."""
    traces = (trace for video in videos for trace in video.traces)
    # Rounded, since the last digits of an angle differ between processors.
    paths = (
        np.rint(np.stack([t.t, t.yaw_deg, t.pitch_deg]) * 101).astype(np.int64) for t in traces
    )
    return reduce(lambda total, array: zlib.crc32(array.tobytes(), total), chain(paths, cubes), 0)


def _stalled(state: Checkpoint) -> bool:
    return state.step - state.best_step >= state.config.patience * state.config.validate_every
