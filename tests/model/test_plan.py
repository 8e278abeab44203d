import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.tiles.plan import allocate


def plan(share, ladder, budget=np.inf, target=None, cost=None):
    target, cost = (None if given is None else np.array([given], float) for given in (target, cost))
    quality, bitrate, over, _ = allocate(
        np.array([share]), np.array(ladder, float), np.array([budget]), target, cost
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


@pytest.mark.parametrize(
    ("target", "budget", "quality"),
    [
        (0, np.inf, [0, 0, 0, 0]),
        (0.59, np.inf, [0, 1, 0, 0]),
        (0.61, np.inf, [1, 1, 0, 0]),
        (0.95, np.inf, [1, 1, 1, 0]),
        (1, np.inf, [1, 1, 1, 1]),
        (0.95, 11, [1, 1, 0, 0]),
    ],
)
def test_a_target_stops_the_buying_and_a_budget_caps_it(target, budget, quality):
    assert plan([0.3, 0.6, 0.1, 0], [[1, 4]], budget, target)[0] == quality


def test_with_two_qualities_the_target_is_the_sharp_part_whatever_each_tile_costs():
    assert plan([0.5, 0.3, 0.2], [[1, 100], [1, 2], [1, 3]], target=0.5)[:2] == ([0, 1, 1], 6)


def test_tiles_are_skipped_over_a_base_layer_that_fills_the_screen():
    ladders = [[3, np.nan, np.nan], *[[0, 1, 4]] * 3]
    assert plan([1, 0.85, 0.13, 0.02], ladders, target=0.9)[:2] == ([0, 2, 1, 0], 8)
    assert plan([1, 0.85, 0.13, 0.02], ladders, 2) == ([0, 0, 0, 0], 3, True)


def test_real_sizes_set_the_cost_and_the_ladder_the_worth():
    assert plan([0.5, 0.5], [[1, 4]], target=0.5, cost=[[1, 9], [1, 2]])[:2] == ([0, 1], 3)
    # A better segment that happens to be smaller is free.
    assert plan([0.5, 0.5], [[1, 4]], 0, cost=[[3, 2], [1, 2]]) == ([1, 0], 3, True)
    # The first tile's first step is poor, but leads to a step that costs next to nothing.
    cost = [[0, 10, 11], [0, 9, 30]]
    assert plan([0.5, 0.5], [[0, 1, 4]], 11, cost=cost)[:2] == ([2, 0], 11)


def test_ladders_of_one_quality_meet_any_target():
    result = allocate(np.ones((1, 2)), np.array([[7.0]]), np.array([np.inf]), np.array([0.9]))
    assert (result.quality_WT.tolist(), result.expected_W[0]) == ([[0, 0]], 1)


@given(st.integers(0, 2**32), st.booleans(), st.booleans())
def test_a_plan_meets_its_target_for_little_more_than_the_least(seed, skipping, sized):
    rng = np.random.default_rng(seed)
    share, ladder = rng.dirichlet(np.full(6, 0.6), 4), rng.uniform(1, 5, (6, 3)).cumsum(axis=1)
    looks = np.log(ladder)
    if skipping:
        ladder[:, 0], looks[:, 0] = 0, looks[:, 1] - np.log(4)
    looks = (looks - looks[:, :1]) / (looks[:, -1:] - looks[:, :1])
    cost = ladder * rng.uniform(0.4, 1.6, (4, 6, 3)) if sized else np.tile(ladder, (4, 1, 1))
    target, budget = rng.uniform(size=4), np.array([np.inf, np.inf, 40, 30])
    result = allocate(share, ladder, budget, target, cost if sized else None)

    every = np.array(list(itertools.product(range(3), repeat=6)))
    for w, (quality, bitrate, over, expected) in enumerate(zip(*result, strict=True)):
        assert bitrate == pytest.approx(cost[w, range(6), quality].sum())
        assert expected == pytest.approx(looks[range(6), quality] @ share[w], abs=1e-6)
        assert bitrate <= budget[w] or over
        enough = looks[range(6), every] @ share[w] >= target[w]
        most = cost[w, range(6), every[enough]].sum(axis=1).min() + np.ptp(cost[w], axis=1).max()
        if most <= budget[w]:
            assert expected >= target[w] - 1e-9 and bitrate <= most


@given(st.integers(0, 2**32))
def test_steps_of_equal_worth_per_bit_are_all_taken(seed):
    rng = np.random.default_rng(seed)
    share, cost = rng.dirichlet(np.ones(24)), np.tile(rng.uniform(1, 9) * np.arange(1, 5), (24, 1))
    for asked in ({"target": 1}, {"budget": 1e12}):
        assert plan(share, [[1e6, 2e6, 4e6, 8e6]], cost=cost, **asked)[0] == [3] * 24
