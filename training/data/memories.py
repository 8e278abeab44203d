"""Each trace's memory at each of its whole seconds, built up as the service builds it.

B moments · N poses, of all traces end to end · R rows, one for each second of each trace
"""

from collections.abc import Sequence

import numpy as np

from model.arrays import Floats, Ints
from model.features import history, memory
from model.formats.trace import Trace


class Memories:
    """A trace is a session: it starts with a blank memory, and never knows its own future."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        seconds = [np.arange(np.floor(trace.t[0]), np.floor(trace.t[-1]) + 1) for trace in traces]
        length = np.array([len(own) for own in seconds])
        self._first_second = np.array([own[0] for own in seconds])
        self._first_row = length.cumsum() - length

        # The pose at or after each second completes it, and the one before it starts the next.
        poses_N = np.concatenate([history.pack(t.t, t.yaw_deg, t.pitch_deg) for t in traces])
        first_pose = np.cumsum([0, *(len(trace.t) for trace in traces)])
        reached_R = np.concatenate(
            [first_pose[i] + np.searchsorted(traces[i].t, own) for i, own in enumerate(seconds)]
        )
        self._means_RDX = np.zeros((length.sum(), *memory.SHAPE), np.float32)
        sessions = memory.blank(len(traces))
        for step in range(1, length.max()):
            (playing,) = (length > step).nonzero()
            row = self._first_row[playing] + step
            start = np.maximum(reached_R[row - 1] - 1, first_pose[playing])
            pose, owner = spans(start, reached_R[row] + 1)
            now = self._first_second[playing] + step
            start_B = history.starts(owner, len(playing))
            sessions[playing] = memory.update(sessions[playing], poses_N.take(pose), start_B, now)
            self._means_RDX[row] = sessions["means"][playing]

    def at(self, trace_B: Ints, now_B: Floats) -> Floats:
        """The means that the service holds once it has the trace's poses up to `now_B`."""
        step_B = np.maximum(np.floor(now_B) - self._first_second[trace_B], 0).astype(np.intp)
        means_BDX: Floats = self._means_RDX[self._first_row[trace_B] + step_B]
        return means_BDX


def spans(start_B: Ints, end_B: Ints) -> tuple[Ints, Ints]:
    """Every index from each start up to its end, and which span each is of."""
    length_B = end_B - start_B
    owner = np.arange(len(length_B)).repeat(length_B)
    return np.arange(len(owner)) + (end_B - length_B.cumsum())[owner], owner
