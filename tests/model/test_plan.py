import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.tiles.plan import allocate


def plan(share, ladder, budget):
    quality, bitrate, over = allocate(
        np.array([share]), np.array(ladder, float), np.array([budget])
    )
    return quality[0].tolist(), bitrate[0], over[0]


@pytest.mark.parametrize(
    ("budget", "quality", "bitrate", "over"),
    [
        (2, [0, 0, 0], 3, True),
        (3, [0, 0, 0], 3, False),
        (4, [0, 1, 0], 4, False),
        (5, [1, 1, 0], 5, False),  # the next best step costs 2, and a cheaper one fits
        (7, [1, 2, 0], 7, False),
        (99, [2, 2, 2], 12, False),
    ],
)
def test_a_worked_case(budget, quality, bitrate, over):
    assert plan([0.2, 0.8, 0.0], [[1, 2, 4]], budget) == (quality, bitrate, over)


def test_ladders_may_differ_in_length():
    ladders = [[1, np.nan, np.nan], [1, 2, 3], [5, 9, np.nan]]
    assert plan([0.6, 0.3, 0.1], ladders, 100)[:2] == ([0, 2, 1], 13)
    assert plan([0.5, 0.5], [[7]], 100) == ([0, 0], 14, False)


@given(st.integers(0, 2**32))
def test_a_plan_fits_its_budget_and_is_near_the_best(seed):
    rng = np.random.default_rng(seed)
    share, ladder = rng.dirichlet(np.full(6, 0.6)), rng.uniform(1, 5, (6, 3)).cumsum(axis=1)
    budget = rng.uniform(ladder[:, 0].sum(), ladder[:, -1].sum())
    quality, bitrate, over = plan(share, ladder, budget)
    assert bitrate == pytest.approx(ladder[range(6), quality].sum())
    assert bitrate <= budget and not over

    every = ladder[range(6), np.array(list(itertools.product(range(3), repeat=6)))]
    best = (np.log(every) @ share)[every.sum(axis=1) <= budget].max()
    largest_step = (np.diff(np.log(ladder)) * share[:, None]).max()
    assert np.log(ladder[range(6), quality]) @ share >= best - largest_step
    # Nothing more could be bought.
    more = [ladder[t, q + 1] - ladder[t, q] for t, q in enumerate(quality) if q < 2]
    assert min(more, default=np.inf) > budget - bitrate
