"""The network's mixture, integrated over the cells of a lattice.

A component is logistic in yaw, cut off at its far side, times logistic in pitch, cut off at the
poles. Both have closed-form integrals, so any lattice is exact.

W windows · M components a window · N = W·M · E edges · R rows · C columns
"""

import numpy as np

from model.arrays import Floats
from model.compiled import vectorised

_TURNS_A_DEGREE, _POLE = np.float32(1 / 360), np.float32(90)


def integrate(mixture_5WM: Floats, yaw_edges_E: Floats, pitch_edges_E: Floats) -> Floats:
    """[W, cells], row-major: the mass between these edges. Pitch edges run from 90 to -90."""
    _, windows, components = mixture_5WM.shape
    mixture_5N = mixture_5WM.reshape(5, -1)
    # A logistic's integral is a tanh, which numpy has in SIMD and numba has not.
    below_EN = _distances(mixture_5N, yaw_edges_E, pitch_edges_E)
    rows_RN, columns_NC = _masses(mixture_5N, yaw_edges_E, np.tanh(below_EN, out=below_EN))
    rows_WRM = rows_RN.reshape(-1, windows, components).transpose(1, 0, 2)
    cells: Floats = rows_WRM @ columns_NC.reshape(windows, components, -1)
    return cells.reshape(windows, -1)


@vectorised
def _distances(mixture_5N: Floats, yaw_edges_E: Floats, pitch_edges_E: Floats) -> Floats:
    """In units of twice the scale: to each yaw edge, to the far side, and to each pitch edge."""
    yaw_N, pitch_N, far, count = mixture_5N[1], mixture_5N[2], len(yaw_edges_E), mixture_5N.shape[1]
    distance_EN = np.empty((far + 1 + len(pitch_edges_E), count), np.float32)
    for edge, yaw in enumerate(yaw_edges_E):
        for n in range(count):
            turns = (yaw - yaw_N[n]) * _TURNS_A_DEGREE
            distance_EN[edge, n] = (turns - np.rint(turns)) * np.float32(180) / mixture_5N[3, n]
    for n in range(count):
        distance_EN[far, n] = np.float32(90) / mixture_5N[3, n]
    for edge, pitch in enumerate(pitch_edges_E):
        for n in range(count):
            centre = min(max(pitch_N[n], -_POLE), _POLE)
            distance_EN[far + 1 + edge, n] = (pitch - centre) / (mixture_5N[4, n] * np.float32(2))
    return distance_EN


@vectorised
def _masses(mixture_5N: Floats, yaw_edges_E: Floats, below_EN: Floats) -> tuple[Floats, Floats]:
    """Each component's weight in each row, and its part in each column."""
    far, count = len(yaw_edges_E), mixture_5N.shape[1]
    for edge, yaw in enumerate(yaw_edges_E):
        for n in range(count):
            # Whole turns keep the integral rising past the far side.
            turns = np.rint((yaw - mixture_5N[1, n]) * _TURNS_A_DEGREE)
            below_EN[edge, n] = below_EN[edge, n] / (below_EN[far, n] * np.float32(2)) + turns
    columns_NC = np.empty((count, far - 1), np.float32)
    for n in range(count):
        for column in range(far - 1):
            columns_NC[n, column] = below_EN[column + 1, n] - below_EN[column, n]
    above_EN = below_EN[far + 1 :]
    rows_RN = np.empty((len(above_EN) - 1, count), np.float32)
    for row in range(len(rows_RN)):
        for n in range(count):
            scale = mixture_5N[0, n] / (above_EN[0, n] - above_EN[-1, n])
            rows_RN[row, n] = (above_EN[row, n] - above_EN[row + 1, n]) * scale
    return rows_RN, columns_NC


def blend(wanted: Floats | float, given_F: Floats) -> Floats:
    """[..., F]: the weights that interpolate between the given instants."""
    index_F = np.arange(len(given_F), dtype=np.float32)
    place = np.asarray(np.interp(wanted, given_F, index_F), np.float32)
    weights: Floats = np.maximum(1 - np.abs(place[..., None] - index_F), 0)
    return weights
