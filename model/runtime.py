"""onnxruntime, set up as Foreview always wants it. Nothing else imports it."""

import os
from pathlib import Path

from model.errors import ForeviewError

# onnxruntime reports to its makers unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort
from onnxruntime import InferenceSession as InferenceSession
from onnxruntime import OrtValue as OrtValue

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def cpu_session(graph: bytes | Path, path: Path) -> InferenceSession:
    try:
        return _session(graph, _CPU)
    except Exception as error:  # onnxruntime's errors share no base class
        raise ForeviewError(f"{path} is not an ONNX model: {error}") from None


def cuda_session(graph: bytes) -> InferenceSession:
    """Never a CPU session in disguise, which is what onnxruntime would fall back to."""
    failure = "CUDA did not start: it needs an NVIDIA GPU and driver, and the `gpu` extra"
    if _CUDA not in ort.get_available_providers():
        raise ForeviewError("CUDA did not start: onnxruntime has no GPU build for this platform")
    try:
        ort.preload_dlls()
        # TF32 would round angles to a quarter of a degree.
        session = _session(graph, (_CUDA, {"use_tf32": 0}))
    except Exception as error:
        raise ForeviewError(f"{failure} ({error})") from None
    if session.get_providers()[0] != _CUDA:
        raise ForeviewError(failure)
    return session


def _session(graph: bytes | Path, provider: object) -> InferenceSession:
    options = ort.SessionOptions()
    # One thread: batches are small, and more cores serve better as more workers.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # whatever matters comes back as an exception
    return InferenceSession(graph, options, providers=[provider], enable_fallback=False)
