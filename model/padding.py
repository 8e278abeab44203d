"""Running a model on a few fixed batch sizes, with its buffers bound once.

On a GPU every new shape costs a search for kernels, and every new buffer an allocation.
"""

import numpy as np

from model.arrays import Floats
from model.formats import model_file
from model.runtime import InferenceSession, OrtValue

SIZES = (1, 8, 32, 128)


class PaddedSession:
    """Construction runs every size once, so that no player waits for a first run."""

    def __init__(self, session: InferenceSession, sizes: model_file.Contract, device: str) -> None:
        self._bound = {size: _Bound(session, sizes, size, device) for size in SIZES}

    def run(self, inputs: tuple[Floats, ...]) -> tuple[Floats, Floats]:
        parts = []
        for start in range(0, len(inputs[0]), SIZES[-1]):
            part = tuple(array[start : start + SIZES[-1]] for array in inputs)
            parts.append(self._bound[padded_size(len(part[0]))].run(part))
        mixture, direction = map(np.concatenate, zip(*parts, strict=True))
        return mixture, direction


def padded_size(count: int) -> int:
    return next(size for size in SIZES if size >= count)


class _Bound:
    """The buffers of one batch size."""

    def __init__(
        self, session: InferenceSession, sizes: model_file.Contract, size: int, device: str
    ) -> None:
        blank, names = sizes.blank_inputs(size), sizes.input_names
        self._session, self._binding, self._staged = session, session.io_binding(), blank
        outputs = session.run(model_file.OUTPUTS, dict(zip(names, blank, strict=True)))
        self._inputs, self._outputs = (
            [OrtValue.ortvalue_from_numpy(array.copy(), device) for array in arrays]
            for arrays in (blank, outputs)
        )
        for name, value in zip(names, self._inputs, strict=True):
            self._binding.bind_ortvalue_input(name, value)
        for name, value in zip(model_file.OUTPUTS, self._outputs, strict=True):
            self._binding.bind_ortvalue_output(name, value)
        self.run(blank)

    def run(self, inputs: tuple[Floats, ...]) -> list[Floats]:
        # Rows past the batch keep earlier inputs, which are as harmless as any others.
        count = len(inputs[0])
        for staged, value, array in zip(self._staged, self._inputs, inputs, strict=True):
            staged[:count] = array
            value.update_inplace(staged)
        self._session.run_with_iobinding(self._binding)
        # Copied, since the next run writes these buffers again.
        return [value.numpy()[:count].copy() for value in self._outputs]
