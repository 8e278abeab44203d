"""Cluster (Nasrabadi et al., NOSSDAV 2020): follow the earlier viewers who move as this one does.

N moments · V other viewers · P samples of the last second · I instants
"""

import numpy as np
from sklearn.cluster import AgglomerativeClustering

from model.arrays import Bools, Floats
from model.formats.trace import Trace
from model.sphere import unit_vectors, vector_angles
from training.evaluation.baselines.velocity import coast
from training.evaluation.forecasts import follow
from training.evaluation.protocol import Case, Forecast

_AGO_P = np.linspace(0.9, 0, 10)
_NEAR_DEG = 30
# Tuned on training videos: the smallest group to follow, and when the viewer is halfway to it.
_MIN_MEMBERS = 3
_JOIN_S = 6.0


def cluster(case: Case) -> Forecast:
    audience = set(case.others())
    others = [trace for trace in case.video.traces if trace.viewer in audience]
    member_NV = _groups(case, others)

    def path(ahead_I: Floats) -> tuple[Floats, Floats]:
        views_NVI3 = _views(others, np.add.outer(case.second_N, ahead_I))
        weight_NV = member_NV / np.maximum(member_NV.sum(axis=1, keepdims=True), 1)
        group_NI3 = np.einsum("nv,nvic->nic", weight_NV, views_NVI3)
        # With no group its vector is zero, and the viewer's own path stands.
        pull_I1 = ahead_I[:, None] / (ahead_I[:, None] + _JOIN_S)
        view_NI3 = (1 - pull_I1) * unit_vectors(*coast(case, ahead_I)) + pull_I1 * group_NI3
        return vector_angles(*np.moveaxis(view_NI3, -1, 0))

    return follow(case, path)


def _groups(case: Case, others: list[Trace]) -> Bools:
    """[N, V]: at each moment, the members of the group that matches the viewer's last second."""
    past_NVP3 = _views(others, np.subtract.outer(case.second_N, _AGO_P))
    own_NP3 = unit_vectors(*case.recent(_AGO_P))
    start_V, end_V = (np.array([trace.t[end] for trace in others]) for end in (0, -1))
    # Complete linkage makes groups in which every two members are near.
    clustering = AgglomerativeClustering(
        None, metric="precomputed", linkage="complete", distance_threshold=_NEAR_DEG
    )
    member_NV = np.zeros(past_NVP3.shape[:2], bool)
    for moment, second in enumerate(case.second_N):
        (there,) = np.nonzero((start_V <= second - _AGO_P[0]) & (end_V >= second + 1))
        if len(there) < _MIN_MEMBERS:
            continue
        past = past_NVP3[moment, there]
        label = clustering.fit_predict(_apart(past, past))
        groups = label == np.flatnonzero(np.bincount(label) >= _MIN_MEMBERS)[:, None]
        centres = np.tensordot(groups, past, axes=1)
        centres /= np.linalg.norm(centres, axis=-1, keepdims=True)
        apart = _apart(own_NP3[moment, None], centres)[0]
        if (apart < _NEAR_DEG).any():
            member_NV[moment, there] = groups[apart.argmin()]
    return member_NV


def _apart(a_AP3: Floats, b_BP3: Floats) -> Floats:
    """[A, B]: the degrees that two paths stay within, for nine of their ten samples."""
    cosine_PAB = a_AP3.transpose(1, 0, 2) @ b_BP3.transpose(1, 2, 0)
    degrees_AB: Floats = np.degrees(np.arccos(np.sort(cosine_PAB, axis=0)[1].clip(-1, 1)))
    return degrees_AB


def _views(traces: list[Trace], time_NI: Floats) -> Floats:
    """[N, V, I, 3]"""
    angles = np.array([trace.at(time_NI) for trace in traces], np.float32)
    return unit_vectors(*angles.reshape(-1, 2, *time_NI.shape).transpose(1, 2, 0, 3))
