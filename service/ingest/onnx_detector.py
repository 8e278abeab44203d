"""A user's own detector, as an ONNX file. docs/content.md gives the tensor contract.

H rows · W columns · C channels
"""

from pathlib import Path

import numpy as np

from model.arrays import Floats
from model.errors import ForeviewError
from model.runtime import cpu_session
from service.ingest.detector import Detector
from service.ingest.maps import check_maps

_FREE_ROWS, _FREE_COLUMNS = 256, 512
_TYPES = {
    "tensor(float)": "float32",
    "tensor(float16)": "float16",
    "tensor(double)": "float64",
    "tensor(uint8)": "uint8",
}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)


def load_detector(path: Path) -> Detector:
    # By its path, so that weights in a second file are found.
    session = cpu_session(path, path)
    name = f"the detector {path.name}"
    inputs = session.get_inputs()
    if len(inputs) != 1:
        raise ForeviewError(f"{name} has {len(inputs)} inputs, and must take only the frame")
    (frame,) = inputs
    if frame.type not in _TYPES:
        raise ForeviewError(f"{name} takes {frame.type}, and must take floats or uint8")

    sizes = [size if isinstance(size, int) and size > 0 else None for size in frame.shape]
    batched = len(sizes) == 4
    if len(sizes) not in (3, 4) or (batched and sizes[0] not in (1, None)):
        raise ForeviewError(f"{name} takes {frame.shape}, not one frame such as [1, 3, H, W]")
    channels_last = sizes[-1] in (1, 3)
    channels, rows, columns = (sizes[-1], *sizes[-3:-1]) if channels_last else sizes[-3:]
    if channels not in (1, 3, None):
        raise ForeviewError(f"{name} takes {frame.shape}, which has neither 3 channels nor 1")

    def detect(rgb_HW3: Floats, _before_HW3: Floats) -> Floats:
        image_HWC = rgb_HW3 @ _LUMA if channels == 1 else rgb_HW3
        if _TYPES[frame.type] == "uint8":
            image_HWC = np.rint(image_HWC * 255)
        tensor = image_HWC if channels_last else image_HWC.transpose(2, 0, 1)
        tensor = np.ascontiguousarray(tensor[None] if batched else tensor, _TYPES[frame.type])
        try:
            output = np.asarray(session.run(None, {frame.name: tensor})[0], np.float64)
        except Exception as error:  # onnxruntime's errors share no base class
            raise ForeviewError(f"{name} failed on {list(tensor.shape)}: {error}") from None
        map_HW = output.squeeze()
        if map_HW.ndim != 2:
            raise ForeviewError(f"{name} gives {list(output.shape)}, which is not one map")
        check_maps(map_HW[None], f"the map from {name}")
        return map_HW

    return Detector(name, rows or _FREE_ROWS, columns or _FREE_COLUMNS, detect)
