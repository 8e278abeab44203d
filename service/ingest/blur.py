"""Blurring on the sphere.

H rows · W columns · F frequencies along a row · C channels
"""

from functools import cache

import numpy as np

from model.arrays import Floats
from model.sphere import tile_centres, unit_vectors


def blur(image_HWC: Floats, sigma_deg: float) -> Floats:
    """Each pixel becomes a mean of those around it, weighted by true distance and area."""
    rows, columns, _ = image_HWC.shape
    # The kernel is the same all along a row, so yaw needs only a product of spectra.
    spectrum_FHC = np.fft.rfft(image_HWC, axis=1).swapaxes(0, 1)
    kernel_FHH = _kernel(rows, columns, sigma_deg)
    blurred_FHC = kernel_FHH @ spectrum_FHC.real + 1j * (kernel_FHH @ spectrum_FHC.imag)
    return np.fft.irfft(blurred_FHC.swapaxes(0, 1), columns, axis=1)


@cache
def _kernel(rows: int, columns: int, sigma_deg: float) -> Floats:
    """The von Mises–Fisher kernel, the sphere's Gaussian: [frequency, to row, from row]."""
    yaw_deg, pitch_deg = tile_centres(columns, rows)
    pixel_HW3 = unit_vectors(yaw_deg, pitch_deg[:, None])
    cosine_HHW = np.einsum("ak,bwk->abw", pixel_HW3[:, 0], pixel_HW3)
    weight_HHW = np.exp((cosine_HHW - 1) / np.radians(sigma_deg) ** 2)
    weight_HHW *= np.cos(np.radians(pitch_deg))[:, None]
    weight_HHW /= weight_HHW.sum(axis=(1, 2), keepdims=True)
    return np.ascontiguousarray(np.fft.rfft(weight_HHW).real.transpose(2, 0, 1))
