"""The CUDA path: all that can be run of it without a GPU, and the rest where there is one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

from foreview import main
from model import SHIPPED_MODEL
from model.padding import PaddedSession, padded_size
from model.runner import Runner
from model.runtime import cpu_session, ort

HAS_GPU = shutil.which("nvidia-smi") is not None
PROVIDER = Path(ort.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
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
    assert_runs_as_the_cpu(Runner(device="cuda").run)
    assert CliRunner().invoke(main, ["check-gpu"]).exit_code == 0


def python(*arguments, **env):
    """In a process of its own, since onnxruntime's native code writes past Python's streams."""
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def log_of_auto(folder, **env):
    """What `--device auto` writes where there seems to be a driver, on its way to the CPU."""
    (folder / "nvidia-smi").touch(0o755)
    script = "from model.runner import Runner; print(Runner().device)"
    auto = python("-c", script, PATH=str(folder), **env)
    assert auto.stdout == "cpu\n"
    return auto.stderr


@pytest.mark.skipif(HAS_GPU, reason="needs a machine without a GPU")
def test_without_cuda_auto_logs_one_line_and_cuda_refuses_in_one(tmp_path):
    assert re.fullmatch("running on the CPU: CUDA did not start: .*\n", log_of_auto(tmp_path))
    check = python("-m", "foreview", "check-gpu")
    assert (check.returncode, check.stdout) == (1, "")
    assert re.fullmatch("Error: CUDA did not start: .*\n", check.stderr)


@pytest.fixture(scope="module")
def idle_cuda(tmp_path_factory):
    """An environment whose CUDA libraries give memory and report success, but compute nothing.

    That is enough for onnxruntime's real CUDA provider to load, and to place a model's nodes by its
    own registry of kernels.
    """
    if not PROVIDER.exists():
        pytest.skip("needs onnxruntime's CUDA provider for Linux")
    folder = tmp_path_factory.mktemp("cuda")
    needed = subprocess.check_output(["nm", "--dynamic", "--undefined-only", PROVIDER], text=True)
    functions = dict.fromkeys(re.findall(r"U (_*cu\w+)", needed), "() { return 0; }")
    allocate = "(void **memory, unsigned long size) { return !(*memory = calloc(size, 1)); }"
    functions |= {"cudaMalloc": allocate, "cudaMallocHost": allocate}
    functions["cudaGetDeviceCount"] = "(int *count) { *count = 1; return 0; }"
    source = "void *calloc(unsigned long, unsigned long);"
    source += "".join(f"int {name}{rest}" for name, rest in functions.items())

    libraries = "cublasLt.so.13", "cublas.so.13", "curand.so.10", "cudart.so.13", "cuda.so.1"
    for name in libraries:
        flags = ["-shared", "-fPIC", "-nostdlib", f"-Wl,-soname,lib{name},--default-symver"]
        command = ["gcc", *flags, "-o", folder / name, "-x", "c", "-"]
        subprocess.run(command, input=source, text=True, check=True)
    return {"LD_PRELOAD": " ".join(str(folder / name) for name in libraries)}


def test_every_node_of_the_shipped_model_has_a_cuda_kernel(idle_cuda, tmp_path):
    # To show that this check can fail: the same model, with a node that CUDA lacks.
    other = onnx.load(SHIPPED_MODEL)
    other.graph.node.append(onnx.helper.make_node("Asinh", ["crowd"], ["extra"]))
    other.graph.output.add(name="extra")
    onnx.save(other, tmp_path / "other.onnx")
    script = """
import sys
from model.runtime import Path, cuda_session, operators_on_cpu
for path in sys.argv[1:]:
    print(sorted(operators_on_cpu(cuda_session(Path(path).read_bytes()))))
"""
    placed = python("-c", script, SHIPPED_MODEL, tmp_path / "other.onnx", **idle_cuda)
    assert placed.stdout.splitlines() == ["[]", "['Asinh']"], placed.stderr


def test_auto_leaves_a_gpu_that_fails_with_one_line(idle_cuda, tmp_path):
    assert re.fullmatch("running on the CPU: .* on CUDA: .*\n", log_of_auto(tmp_path, **idle_cuda))


def check_gpu(monkeypatch, spoil):
    """The command, with the CPU for its GPU, and `spoil` applied to that one's outputs."""

    class OnTheCpu(PaddedSession):
        def __init__(self, session, contract, device):
            super().__init__(session, contract, "cpu")

        def run(self, inputs):
            spoil(*(outputs := super().run(inputs)))
            return outputs

    monkeypatch.setattr("model.runner.PaddedSession", OnTheCpu)
    monkeypatch.setattr("service.cli.gpu._TIMED_S", 0)
    for module in ("runner", "runtime"):
        monkeypatch.setattr(f"model.{module}.cuda_session", lambda graph: cpu_session(graph, None))
    return CliRunner().invoke(main, ["check-gpu"])


def test_the_file_is_not_blamed_for_a_gpu_that_computes_wrongly(monkeypatch):
    result = check_gpu(monkeypatch, lambda mixture, _: mixture.fill(0))
    assert result.exit_code == 1 and "goes wrong on CUDA" in result.stderr


@pytest.mark.parametrize("error", [0, 0.1, np.nan])
def test_check_gpu_times_each_size_and_finds_an_error_in_one_row(monkeypatch, error):
    def spoil(_, direction):
        direction[100:101] += error

    result = check_gpu(monkeypatch, spoil)
    rows = np.array([line.replace("x", "").split() for line in result.stdout.splitlines()[2:7]])
    batch, cpu_ms, cuda_ms, _, difference = rows.astype(float).T
    assert batch.tolist() == [1, 8, 9, 32, 128] and min(*cpu_ms, *cuda_ms) > 0
    np.testing.assert_allclose(difference, [0, 0, 0, 0, error], atol=0.002)
    assert result.exit_code == (error != 0)
    assert ("answers as the CPU does" in result.stdout) == (error == 0)
