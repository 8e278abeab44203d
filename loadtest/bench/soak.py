"""A worker's memory under full load, with new sessions all the time."""

from loadtest.bench.rig import Rig
from loadtest.connections import Target
from training.evaluation.tables import markdown

_READINGS = 10


def measure(rig: Rig) -> str:
    rig.seconds, rows = max(rig.seconds // _READINGS, 1), []
    with rig.redis() as redis, rig.foreview(redis) as server:
        for reading in range(1, _READINGS + 1):
            peak, _ = rig.wrk(Target(server.url))
            rows.append([f"{reading * rig.seconds}", f"{peak:,.0f}", f"{server.megabytes():.1f}"])
    return markdown(["Seconds", "Posts a second", "Worker, MB"], rows)
