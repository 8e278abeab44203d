"""Many videos, long videos, many sessions, and a Redis Cluster."""

from dataclasses import replace

import numpy as np
from redis import Redis

from loadtest.bench.rig import Rig, redis_url
from loadtest.connections import Target
from loadtest.generator import on_schedule, run_load
from loadtest.scripts import Script, altered
from loadtest.summary import summarise
from model.features import audience
from model.formats.cube import Cube
from service.storage.audiences import Audiences
from service.storage.cubes import Cubes
from training.evaluation.tables import markdown

_VIDEOS, _LONG_S, _SESSIONS = 10_000, 3 * 3600, 100_000


def measure(rig: Rig) -> str:
    rng, cubes = np.random.default_rng(0), Cubes(rig.database)
    cubes.write(Cube.of("long", rng.random((_LONG_S, 9, 16)), "noise"))
    short = Cube.of("short", rng.random((60, 9, 16)), "noise")
    many = []
    for index in range(_VIDEOS):
        video, script = f"video-{index}", rig.scripts[index % len(rig.scripts)]
        cubes.write(Cube(short.info.model_copy(update={"video": video}), short.maps_SHW))
        many.append(_moved(replace(script, bodies_P=script.bodies_P[:10]), video, 0))
    long = [_moved(script, "long", 50 * index) for index, script in enumerate(rig.scripts)]

    rows = []
    for name, scripts, sessions in (
        ("20 videos of a minute, 2,000 sessions", rig.scripts, 2000),
        (f"{_VIDEOS:,} videos of a minute, a session each", many, _VIDEOS),
        ("One video of three hours, 2,000 sessions", long, 2000),
        (f"20 videos, {_SESSIONS:,} sessions", rig.scripts, _SESSIONS),
    ):
        with (
            rig.redis() as redis,
            rig.foreview(redis) as server,
            Redis.from_url(redis_url(redis)) as client,
        ):
            first_ms = 1000 * server.time_post("first", scripts[0].bodies_P[0])
            empty = client.info("memory")["used_memory"]
            # Every session posts at least once before the run that counts.
            posts = 0.0
            while posts < sessions:
                posts += (
                    rig.seconds * rig.wrk(Target(server.url), 64, scripts, sessions, int(posts))[0]
                )
            peak, _ = rig.wrk(Target(server.url), 64, scripts, sessions, int(posts))
            live = sum(1 for _ in client.scan_iter("*:history:*", 10_000))
            each = (client.info("memory")["used_memory"] - empty) / live
            rows.append(
                [
                    name,
                    f"{first_ms:.0f}",
                    f"{peak:,.0f}",
                    f"{server.megabytes():.0f}",
                    f"{each:,.0f}",
                ]
            )
    headings = [
        "Load",
        "First post, ms",
        "Posts a second",
        "Worker, MB",
        "Redis, bytes a live session",
    ]
    return "\n\n".join([markdown(headings, rows), _long_videos(rig), _cluster(rig)])


def _long_videos(rig: Rig) -> str:
    """Each hour-long video has a cube and an audience, which together would overfill the cache."""
    hour = Cube.of("hour", np.random.default_rng(0).random((3600, 9, 16)), "noise")
    sums_SC = np.tile(audience.look_maps(np.arange(4000, 4010)).sum(axis=0), (3600, 1))
    for video in (f"hour-{number}" for number in range(100)):
        Cubes(rig.database).write(
            Cube(hour.info.model_copy(update={"video": video}), hour.maps_SHW)
        )
        Audiences(rig.database).seed(video, np.arange(3600), sums_SC, sums_SC)
    long = [_moved(s, f"hour-{number}", 35 * number) for number, s in enumerate(rig.scripts[:100])]
    rows = []
    with rig.redis() as redis, rig.foreview(redis) as server:
        for name, scripts in (
            ("20 videos of a minute", rig.scripts),
            ("100 videos of an hour", long),
        ):
            run = summarise(
                run_load(on_schedule(Target(server.url), scripts, 100, rig.seconds)), 100
            )
            rows.append(
                [name, f"{run.p50_ms:.1f}", f"{run.p99_ms:.1f}", f"{server.megabytes():.0f}"]
            )
    return markdown(["100 viewers of", "p50, ms", "p99, ms", "Worker, MB"], rows)


def _cluster(rig: Rig) -> str:
    with (
        rig.redis() as one,
        rig.cluster() as shards,
        rig.foreview(one) as a,
        rig.foreview(shards) as b,
    ):
        peak_R2 = [
            [rig.wrk(Target(server.url))[0] for server in (a, b)] for _ in range(rig.rounds + 1)
        ]
    ratio = np.median([clustered / single for single, clustered in peak_R2[1:]])
    return f"With a three-shard Redis Cluster, the peak is {ratio:.2f} of that with one Redis."


def _moved(script: Script, video: str, later_s: float) -> Script:
    return altered([script], lambda post: {"video": video, "position": post["position"] + later_s})[
        0
    ]
