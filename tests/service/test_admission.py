"""One client's costly posts must not hurt other players. The benchmark times this."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from service.api.schema import Post
from service.inference.admission import MAX_ORDINARY_COST, cost
from tests.heads import poses, second
from tests.servers import Service, eventually
from tests.service.test_faults import load


def windows(count, length_s=1):
    return {"position": 0, "windows": [[i * length_s, (i + 1) * length_s] for i in range(count)]}


def plan(qualities):
    return {"ladder": [1000 * 2**step for step in range(qualities)], "budget": 1e7}


@pytest.mark.parametrize(
    ("fields", "tiles", "ordinary"),
    [
        ({"poses": second(0, rate=500)}, 144, True),
        (windows(18), 144, True),
        (windows(6, 2) | plan(5), 72, True),
        (windows(6, 2) | plan(5) | {"target": 0.9}, 72, True),
        (windows(2) | plan(16), 100, True),
        (windows(2) | plan(16) | {"sizes": [[[1] * 16]] * 2}, 100, False),
        (windows(39) | plan(16), 256, False),
        (windows(64, 20), 1, False),
        (windows(1), 10_000, False),
    ],
)
def test_what_players_send_is_ordinary_and_each_way_to_be_costly_is_seen(fields, tiles, ordinary):
    post = msgspec.convert({"poses": poses(0), "grid": [1, 1]} | fields, Post)
    assert (cost(post, tiles) <= MAX_ORDINARY_COST) == ordinary


@pytest.mark.parametrize("connections", [6, 40])
def test_huge_plans_get_no_other_post_refused(start, connections):
    service = start(Service).ready()
    huge = {"poses": poses(0), "grid": [16, 16]} | windows(39) | plan(16)
    with load(service) as others, ThreadPoolExecutor(connections) as pool:
        own = Counter(pool.map(lambda n: service.post(f"huge-{n}", huge).status_code, range(80)))
    assert others.keys() == {200}
    assert own.keys() == ({200} if connections == 6 else {200, 503})


def test_huge_new_tilings_neither_fill_the_memory_nor_keep_a_newcomer_behind_them(start):
    service = start(Service).ready()
    service.predict("regular", poses(0), grid=[6, 4])

    def huge(number):
        fields = {"grid": [100, 100], "fov": [20 + number % 30 * 5, 90 + number // 30 * 5]}
        return service.post(f"huge-{number}", {"poses": poses(0)} | fields | windows(1) | plan(2))

    with ThreadPoolExecutor(60) as pool:
        replies = pool.map(huge, range(60))
        eventually(lambda: service.metric("foreview_errors_total", cause="overloaded"))
        service.predict("newcomer", poses(0), grid=[8, 4])
        assert {reply.status_code for reply in replies} == {200, 503}
    assert all(huge(number).is_success for number in range(3))
    builds = service.metric("foreview_cache_loads_total", cache="tilings")
    service.predict("regular", poses(0), grid=[6, 4])
    assert service.metric("foreview_cache_loads_total", cache="tilings") == builds
    assert service.megabytes() < 600
