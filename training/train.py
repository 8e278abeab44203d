"""The training loop."""

import logging
import math
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from model.cubes import CubeFolder
from model.errors import ForeviewError
from model.network.realtime import RealtimeNetwork
from model.traces import Video
from training.checkpoint import FILE_NAME, Checkpoint
from training.config import Config
from training.content import cube_of
from training.losses import draw_instants, likelihood_loss
from training.samples import Batch, Samples
from training.split import split

log = logging.getLogger("foreview.train")


def train(
    videos: Sequence[Video], cubes: CubeFolder, config: Config, run: Path, device: torch.device
) -> Checkpoint:
    """Trains into the folder `run`, or carries on from the checkpoint there."""
    videos = [video for video in videos if not video.matches(config.exclude)]
    if not videos:
        raise ForeviewError("every video in these traces is excluded from training as test data")
    training, validation = split(videos, config.validation_part)
    content = {v.key: cube.model_maps() for v in videos if (cube := cube_of(v, cubes))}
    data = {"training": _describe(training), "validation": _describe(validation)}
    log.info(
        "training on %d videos, validating on %d others; %d have content cubes; device %s",
        len(training), len(validation), len(content), device,
    )  # fmt: skip

    torch.manual_seed(config.seed)
    torch.set_flush_denormal(True)  # the tails of the likelihood are full of them, and they are slow
    network = config.network.build().to(device)
    optimizer = _optimizer(network, config)
    samples = Samples(training, content, network.contract, config.set_weights)
    held_out = Samples(validation, content, network.contract, config.set_weights)
    held_out.general_prior = samples.general_prior
    rng = np.random.default_rng(0)
    checks = [
        held_out.draw(rng, config.batch_size, draw_instants(rng, network.contract))
        for _ in range(math.ceil(config.validation_samples / config.batch_size))
    ]

    if (run / FILE_NAME).exists():
        state = _resume(run, config, data)
        network.load_state_dict(state.weights)
        optimizer.load_state_dict(state.optimizer)
    else:
        prior, weights = samples.general_prior.tolist(), deepcopy(network.state_dict())
        state = Checkpoint(config, data, prior, 0, {}, {}, 0, _validate(network, checks), weights)

    with tqdm(total=config.steps, initial=state.step, unit="step", disable=None) as progress:
        while state.step < config.steps and not _stalled(state):
            # Each step has its own seed, so a resumed run is the run that was interrupted.
            rng = np.random.default_rng([config.seed, state.step])
            batch = samples.draw(rng, config.batch_size, draw_instants(rng, network.contract))
            for group in optimizer.param_groups:
                group["lr"] = _learning_rate(config, state.step)
            optimizer.zero_grad()
            torch.autograd.backward(_loss(network, batch))
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimizer.step()
            state.step += 1
            progress.update()

            if state.step % config.validate_every == 0 or state.step == config.steps:
                loss = _validate(network, checks)
                state.weights, state.optimizer = network.state_dict(), optimizer.state_dict()
                if loss < state.best_loss:
                    state.best_step, state.best_loss = state.step, loss
                    state.best_weights = deepcopy(state.weights)
                state.save(run)
                log.info(
                    "step %d: validation loss %.4f, best %.4f", state.step, loss, state.best_loss
                )
    if state.step < config.steps:
        log.info("stopped early: no better validation loss since step %d", state.best_step)
    return state


def _loss(network: RealtimeNetwork, batch: Batch) -> torch.Tensor:
    device = next(network.parameters()).device
    outputs = network(*(torch.as_tensor(array, device=device) for array in batch.inputs))
    return likelihood_loss(outputs, batch, network.contract)


@torch.no_grad()
def _validate(network: RealtimeNetwork, checks: Sequence[Batch]) -> float:
    return float(np.mean([_loss(network, batch).item() for batch in checks]))


def _optimizer(network: torch.nn.Module, config: Config) -> torch.optim.Optimizer:
    named = list(network.named_parameters())
    decays = {name for name, weight in named if name.endswith("weight") and weight.ndim > 1}
    groups = [
        {"params": [w for name, w in named if name in decays], "weight_decay": config.weight_decay},
        {"params": [w for name, w in named if name not in decays], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, fused=True)


def _learning_rate(config: Config, step: int) -> float:
    """A short warm-up, then a straight line to nought."""
    warm_up = min(300, config.steps / 10)
    return config.learning_rate * min((step + 1) / warm_up, 1 - step / config.steps)


def _stalled(state: Checkpoint) -> bool:
    return state.step - state.best_step >= state.config.patience * state.config.validate_every


def _resume(run: Path, config: Config, data: dict[str, Any]) -> Checkpoint:
    state = Checkpoint.load(run)
    changed = [name for name, value in config if value != getattr(state.config, name)]
    if changed or state.data != data:
        raise ForeviewError(
            f"{run} holds a run with other {', '.join(changed) or 'traces'}: "
            "resume it as it was started, or choose another --out"
        )
    log.info("resuming at step %d", state.step)
    return state


def _describe(videos: Sequence[Video]) -> dict[str, Any]:
    seconds = sum(trace.t[-1] - trace.t[0] for video in videos for trace in video.traces)
    return {"hours": round(float(seconds) / 3600, 3), "videos": [video.key for video in videos]}


def pick_device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise ForeviewError(
            "CUDA is not available: it needs an NVIDIA GPU and a CUDA build of torch"
        )
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")
