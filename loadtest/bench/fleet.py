"""One real worker on PostgreSQL, beside the writes of a simulated fleet."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np

from loadtest.bench.postgres import Postgres
from loadtest.bench.rig import Rig, cpu_s
from loadtest.connections import Target
from loadtest.generator import WARM_UP_S, on_schedule, run_load
from loadtest.scripts import POSTS_A_SECOND, Script, altered, first_post
from loadtest.summary import summarise
from model.features import audience
from service.storage.audiences import Audiences, Counts
from service.storage.database import Database
from service.storage.migration import open_database
from training.evaluation.tables import markdown

_CROWDS = (0, 20_000, 200_000)
_VIEWERS_A_WORKER, _CONNECTIONS = 4000, 4
_VIDEOS, _VIDEO_S = 10_000, 60
# What sampling leaves in each second, once 200,000 viewers have spent a day on ten-minute videos.
_EARLIER_VIEWERS = 700
# A live event's viewers are up to this far behind its edge.
_LATENCY_S = 4
_HEADINGS = (
    "Load", "Other viewers", "Their looks handled a second", "Worker, % of a core", "Worker, MB",
    "p99, ms", "PostgreSQL, % of a core", "Rows written a second", "WAL, MB a second",
)  # fmt: skip


def measure(rig: Rig) -> str:
    # PostgreSQL and the simulated fleet need more than the load's core.
    os.sched_setaffinity(0, {rig.server_core, rig.load_core})
    rows = []
    with closing(Postgres(shared_buffers="1GB", max_wal_size="8GB")) as postgres:
        with closing(open_database(url := postgres.url("postgres"))) as database:
            _fill_catalogue(database)
        postgres.query("VACUUM ANALYZE")
        postgres.query("CHECKPOINT")
        for name, prefix, crowds in (
            ("A live event", "live-{crowd}", _CROWDS),
            ("A watched catalogue", "watched-", _CROWDS),
            ("A new catalogue", "new-{crowd}-", _CROWDS[:2]),
        ):
            for crowd in crowds:
                figures = _run(rig, postgres, url, prefix.format(crowd=crowd), crowd)
                rows.append([name, f"{crowd:,}", *figures])
    return markdown(list(_HEADINGS), rows)


def _run(rig: Rig, postgres: Postgres, url: str, prefix: str, crowd: int) -> list[str]:
    scripts = [_placed(rig.scripts, player, prefix) for player in range(len(rig.scripts))]
    seconds = rig.seconds + WARM_UP_S
    with rig.redis() as redis, rig.foreview(redis, url) as worker, ProcessPoolExecutor(1) as pool:

        def totals() -> np.ndarray:
            ((written, wal),) = postgres.query(
                "SELECT n_tup_ins + n_tup_upd, pg_current_wal_lsn() - '0/0'"
                " FROM pg_stat_user_tables WHERE relname = 'audience'"
            )
            cpu = [cpu_s(process.pid) for process in (worker.process, postgres.process)]
            return np.array([time.monotonic(), *cpu, written, wal], float)

        before = totals()
        fleet = pool.submit(_simulate, url, prefix, crowd, seconds)
        target = Target(worker.url, "websocket")
        run = run_load(on_schedule(target, scripts, len(scripts), rig.seconds))
        looks = fleet.result()
        elapsed_s, worker_s, postgres_s, written, wal = totals() - before
        return [
            f"{looks:,.0f}",
            f"{100 * worker_s / seconds:.0f}",
            f"{worker.megabytes():.0f}",
            f"{summarise(run, len(scripts)).p99_ms:.1f}",
            f"{100 * postgres_s / elapsed_s:.0f}",
            f"{written / 2 / elapsed_s:,.0f}",  # each is locked, and then updated
            f"{wal / 2**20 / elapsed_s:.2f}",
        ]


def _placed(scripts: Sequence[Script], player: int, prefix: str) -> Script:
    """One of the real worker's viewers: near the live edge, or in a video of their own."""
    first, posts = first_post(player, scripts), len(scripts[player].bodies_P)

    def place(post: dict[str, Any]) -> dict[str, Any]:
        if not prefix.startswith("live"):
            return {"video": f"{prefix}{player * 37}"}
        played_s = (post["seq"] - first) % posts / POSTS_A_SECOND
        return {"video": prefix, "position": played_s + player % _LATENCY_S}

    return altered([scripts[player]], place)[0]


def _simulate(url: str, prefix: str, crowd: int, seconds: float) -> float:
    """Each simulated worker saves a look for each of its viewers, once a second, as real ones do.

    Returns the looks handled a second, which is less than `crowd` if the machine falls behind.
    """
    workers, rng, began = crowd // _VIEWERS_A_WORKER, np.random.default_rng(), time.monotonic()
    live, shape = prefix.startswith("live"), (workers, _VIEWERS_A_WORKER)
    names = np.array([prefix] if live else [f"{prefix}{n}" for n in range(_VIDEOS)], object)
    video_WV = names[rng.integers(len(names), size=shape)]
    start_WV = rng.integers(_LATENCY_S if live else _VIDEO_S, size=shape)
    look_V = audience.quantise(*rng.normal(0, 20, (2, _VIEWERS_A_WORKER)))

    def save(turn: int) -> int:
        played_s, worker = divmod(turn, workers)
        time.sleep(max(began + turn / workers - time.monotonic(), 0))
        if time.monotonic() > began + seconds:
            return 0
        second_V = (start_WV[worker] + played_s) % _VIDEO_S
        looks = list(zip(video_WV[worker], second_V.tolist(), strict=True))
        audiences.save(Counts(f"{began}-{worker}", played_s, looks, look_V))
        return len(looks)

    with closing(Database(url)) as database, ThreadPoolExecutor(_CONNECTIONS) as threads:
        audiences = Audiences(database)
        return sum(threads.map(save, range(int(workers * seconds)))) / seconds


def _fill_catalogue(database: Database) -> None:
    looks = audience.quantise(*np.random.default_rng(0).normal(0, 20, (2, _EARLIER_VIEWERS)))
    videos = sorted(f"watched-{number}" for number in range(_VIDEOS))
    sums_SC = np.tile(audience.look_maps(looks).sum(axis=0), (100 * _VIDEO_S, 1))
    for first in range(0, _VIDEOS, 100):
        seconds = [(v, second) for v in videos[first : first + 100] for second in range(_VIDEO_S)]
        with database.transaction(write=True) as link:
            Audiences(database).add(link, seconds, sums_SC)
