"""Padding on the CPU everywhere, and the CUDA path where there is one."""

import shutil

import numpy as np
import pytest

from model import SHIPPED_MODEL
from model.errors import ForeviewError
from model.padding import PaddedSession, padded_size
from model.runner import Runner
from model.runtime import cpu_session

HAS_GPU = shutil.which("nvidia-smi") is not None
COUNTS = (128, 1, 33, 2, 8, 9, 300, 5)


def assert_runs_as_the_cpu(run):
    plain = Runner(device="cpu")
    batches = [plain.info.contract.probe_inputs(count + 3) for count in COUNTS]
    batches = [tuple(array[3:] for array in batch) for batch in batches]
    # All run before any is compared, so an output that a later run overwrote would show.
    for batch, outputs in zip(batches, [run(batch) for batch in batches], strict=True):
        for ours, expected in zip(outputs, plain.run(batch), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-3, atol=1e-2)


def test_batches_are_padded_to_the_next_size():
    assert [padded_size(count) for count in (1, 2, 8, 9, 33, 128)] == [1, 8, 8, 32, 128, 128]


def test_padding_and_binding_change_no_answer():
    session, sizes = cpu_session(SHIPPED_MODEL, SHIPPED_MODEL), Runner(device="cpu").info.contract
    assert_runs_as_the_cpu(PaddedSession(session, sizes, "cpu").run)


@pytest.mark.skipif(not HAS_GPU, reason="needs an NVIDIA GPU")
def test_cuda_answers_as_the_cpu_does():
    runner = Runner(device="cuda")
    assert runner.device == "cuda"
    assert_runs_as_the_cpu(runner.run)


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_cuda_never_falls_back_unasked(monkeypatch, caplog):
    with pytest.raises(ForeviewError, match="CUDA did not start"):
        Runner(device="cuda")
    monkeypatch.setattr(shutil, "which", lambda _: "a driver whose libraries are missing")
    assert Runner(device="auto").device == "cpu" and "running on the CPU" in caplog.text
