"""onnxruntime, set up as Foreview always wants it. Nothing else imports it."""

import io
import os
from contextlib import redirect_stdout
from pathlib import Path

from model.errors import ForeviewError

# onnxruntime reports to its makers unless this is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort
from onnxruntime import InferenceSession as InferenceSession
from onnxruntime import OrtValue as OrtValue

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Whatever matters comes back as an exception, so onnxruntime's own log would only repeat it.
_FATAL_ONLY = 4
ort.set_default_logger_severity(_FATAL_ONLY)


def cpu_session(graph: bytes | Path, path: Path) -> InferenceSession:
    try:
        return _session(graph, _CPU)
    except Exception as error:  # onnxruntime's errors share no base class
        raise ForeviewError(f"{path} is not an ONNX model: {error}") from None


def cuda_session(graph: bytes) -> InferenceSession:
    """Never a CPU session in disguise, which is what onnxruntime would fall back to."""
    if _CUDA not in ort.get_available_providers():
        raise ForeviewError("CUDA did not start: onnxruntime has no GPU build for this platform")
    # It tells of a library that it cannot load only by printing.
    with redirect_stdout(io.StringIO()) as printed:
        ort.preload_dlls()
    try:
        # TF32 would round angles to a quarter of a degree.
        session = _session(graph, (_CUDA, {"use_tf32": 0}))
    except Exception as error:
        raise ForeviewError(f"CUDA did not start: {error}") from None
    if session.get_providers()[0] == _CUDA:
        return session
    if "Failed to load" in printed.getvalue():
        cause = "its libraries are missing. Install Foreview's `gpu` extra, or use the `gpu` image"
    else:
        cause = "it needs an NVIDIA GPU and a driver for CUDA 13. Give a container `--gpus all`"
    raise ForeviewError(f"CUDA did not start: {cause}")


def operators_on_cpu(session: InferenceSession) -> set[str]:
    """In a CUDA session, each of these costs a copy to the CPU and another back."""
    parts = session.get_provider_graph_assignment_info()
    return {node.op_type for part in parts if part.ep_name == _CPU for node in part.get_nodes()}


def _session(graph: bytes | Path, provider: object) -> InferenceSession:
    options = ort.SessionOptions()
    # One thread: batches are small, and more cores serve better as more workers.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return InferenceSession(graph, options, providers=[provider], enable_fallback=False)
