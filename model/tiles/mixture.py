"""The network's mixture, integrated over the cells of a lattice.

A component is logistic in yaw, cut off at its far side, times logistic in pitch, cut off at the
poles. Both have closed-form integrals, so any lattice is exact.

W windows · M components a window · N = W·M · E edges
"""

import numpy as np

from model.arrays import Floats


def integrate(mixture_5WM: Floats, yaw_edges_E: Floats, pitch_edges_E: Floats) -> Floats:
    """[W, cells], row-major: the mass between these edges. Pitch edges run from 90 to -90."""
    _, windows, components = mixture_5WM.shape
    weight_N, yaw_N, pitch_N, yaw_scale_N, pitch_scale_N = mixture_5WM.reshape(5, -1)

    # Components go last, where numpy's loops are long. Whole turns keep the integral rising.
    below_EN: Floats = (yaw_edges_E / 360)[:, None] - yaw_N / 360
    turns_EN = np.rint(below_EN)
    below_EN -= turns_EN
    below_EN *= 180 / yaw_scale_N
    np.tanh(below_EN, out=below_EN)
    below_EN *= 0.5 / np.tanh(90 / yaw_scale_N)
    below_EN += turns_EN
    # Turned round here, in one go, since the small products below read it far quicker so.
    columns = np.ascontiguousarray((below_EN[1:] - below_EN[:-1]).T)

    below_EN = pitch_edges_E[:, None] - np.minimum(np.maximum(pitch_N, -90), 90)
    below_EN *= 0.5 / pitch_scale_N
    np.tanh(below_EN, out=below_EN)
    rows = below_EN[:-1] - below_EN[1:]
    rows *= weight_N / (below_EN[0] - below_EN[-1])

    rows = rows.reshape(-1, windows, components).transpose(1, 0, 2)
    cells: Floats = rows @ columns.reshape(windows, components, -1)
    return cells.reshape(windows, -1)


def blend(wanted: Floats | float, given_F: Floats) -> Floats:
    """[..., F]: the weights that interpolate between the given instants."""
    index_F = np.arange(len(given_F), dtype=np.float32)
    place = np.asarray(np.interp(wanted, given_F, index_F), np.float32)
    weights: Floats = np.maximum(1 - np.abs(place[..., None] - index_F), 0)
    return weights
