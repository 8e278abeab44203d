"""What every peer does with a batch: Foreview's model and features, and one Redis script.

Peers neither check poses nor learn from them, and hold all saliency in memory from the start.
"""

import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from model.features import audience, history
from model.features.saliency import Saliency
from model.formats.trace import read_videos
from model.predictor import Predictor, Query
from model.runner import Runner
from model.sphere import quaternion_angles
from model.tiles.tiling import TilingKey, build_tiling
from service.process import reuse_freed_memory
from service.storage.cubes import Cubes
from service.storage.migration import open_database

# Keeps a session's last 42 poses: a second and a bit, at the benchmark's 30 a second.
APPEND = f"""
local results = {{}}
for i, key in ipairs(KEYS) do
  results[i] = ((redis.call('GET', key) or '') .. ARGV[i]):sub(-{42 * history.POSE.itemsize})
  redis.call('SET', key, results[i], 'EX', '10')
end
return results
"""


class Core:
    """A peer's model, tiling and saliency."""

    def __init__(self) -> None:
        self.predictor, self.tiling = Predictor(Runner(device="cpu")), build_tiling(TilingKey())
        cubes, self.videos = Cubes(open_database(Path(os.environ["PEER_DATA"]))), {}
        for video in read_videos([Path(os.environ["PEER_TRACES"])]):
            cube, (seconds, looks) = cubes.read(video.name), video.looks
            sums = audience.as_maps(seconds, audience.look_maps(looks).sum(axis=1))
            self.videos[video.name] = Saliency(cube.content() if cube else {}, sums)
        reuse_freed_memory(24)
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)

    def chunks(self, posts: Sequence[dict[str, Any]]) -> list[bytes]:
        rows = np.array(
            [(p["t"], p["x"], p["y"], p["z"], p["w"]) for post in posts for p in post["poses"]]
        )
        data = history.pack(rows[:, 0], *quaternion_angles(*rows.T[1:])).tobytes()
        ends = (np.cumsum([len(post["poses"]) for post in posts]) * history.POSE.itemsize).tolist()
        return [data[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def replies(
        self, posts: Sequence[dict[str, Any]], histories: list[bytes]
    ) -> list[dict[str, Any]]:
        poses = np.frombuffer(b"".join(histories), history.POSE)
        start = np.cumsum([0, *map(len, histories)]) // poses.itemsize
        now = np.array([post["poses"][-1]["t"] for post in posts])
        trajectory, _ = history.resample(poses, start, now, self.predictor.contract.history_samples)
        queries = [Query(self.tiling, p["position"], video=self.videos[p["video"]]) for p in posts]
        (answers,) = self.predictor.predict(trajectory, queries)
        numbers = np.concatenate([answers.windows_QW2, answers.direction_QW2], axis=-1).round(2)
        return [
            {
                "windows": [
                    {"start": start, "end": end, "yaw": yaw, "pitch": pitch, "tiles": tiles}
                    for (start, end, yaw, pitch), tiles in zip(windows, tiles_WT, strict=True)
                ]
            }
            for windows, tiles_WT in zip(numbers.tolist(), answers.tiles_QWT.round(3), strict=True)
        ]
