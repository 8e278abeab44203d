"""Which quality to fetch of each tile: the cheapest plan that meets a target, within a budget.

A tile's worth is the part of the screen that it is expected to fill, times the logarithm of its
bitrate: each doubling looks about as much better as the last. Every tile starts at its lowest
quality. Steps up the ladders are then bought, the most worth per bit first, until the target is
met or the budget is spent.

W windows · T tiles · P pairs of tiles · L qualities · S steps up a ladder, L - 1
N steps of all tiles, T·S
"""

import math
from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats, Ints
from model.compiled import compiled, inlined

# No tile is impossible, so without a target, a budget that is left over goes on the unlikely ones.
_LEAST_SHARE = 1e-9
# A skipped tile shows the base layer, which is taken to look like this part of its lowest bitrate.
_BASE_LAYER_PART = 0.25
# Room for rounding, so that a plan that meets its budget or its target exactly counts.
_SLACK = 1e-12


class Plan(NamedTuple):
    """The qualities to fetch in each window."""

    quality_WT: Ints  # places on the ladders, from 0
    bitrate_W: Floats
    over_budget_W: Bools  # even the lowest qualities cost more
    expected_W: Floats  # how far the expected picture is from all-lowest (0) to all-best (1)


class _Steps(NamedTuple):
    """The steps up each tile's ladder. Those past the top of a short ladder have a NaN price."""

    price_WTL: Floats  # of the cheapest segment that is at least this good
    worth_WTS: Floats
    rank_WN: Floats  # minus the worth per bit, so that the best sorts first


def allocate(
    share_WT: Floats,
    ladder_TL: Floats,
    budget_W: Floats,
    target_W: Floats | None = None,
    cost_WTL: Floats | None = None,
) -> Plan:
    """Ladders rise strictly, in bits a second. There is one for each tile, or one for all.

    A short ladder is padded with NaN, and one that starts at 0 is of a tile that may be skipped.
    `cost_WTL` holds the segments' real bitrates, if they are known. Those need not rise.
    """
    ladder_TL = ladder_TL.reshape(-1, ladder_TL.shape[-1])
    gain_TS = _gains(ladder_TL, target_W is not None)
    cost_WTL = ladder_TL[None] if cost_WTL is None else cost_WTL
    steps = _steps(share_WT.astype(np.float64), gain_TS, cost_WTL)
    order_WN = steps.rank_WN.argsort(kind="stable")
    target_W = np.full(len(budget_W), np.inf) if target_W is None else target_W
    return _buy(steps, order_WN, budget_W, target_W)


def allocate_pairs(
    twin_T: Ints,
    share_WT: Floats,
    ladder_TL: Floats,
    budget_W: Floats,
    target_W: Floats | None,
    cost_WTL: Floats | None,
) -> Plan:
    """The same, but each tile is bought together with its twin, so that both eyes see alike."""
    tile_T = np.arange(len(twin_T))
    ladder_TL = np.broadcast_to(ladder_TL, (len(twin_T), ladder_TL.shape[-1]))
    same_length_T = (np.isnan(ladder_TL) == np.isnan(ladder_TL[twin_T])).all(axis=1)
    first_T = np.where(same_length_T, np.minimum(twin_T, tile_T), tile_T)
    _, pair_T, count_P = np.unique(first_T, return_inverse=True, return_counts=True)

    def by_pair(values: Floats, axis: int) -> Floats:
        return np.add.reduceat(
            values.take(pair_T.argsort(), axis), count_P.cumsum() - count_P, axis
        )

    cost_WPL = None if cost_WTL is None else by_pair(cost_WTL, 1)
    plan = allocate(by_pair(share_WT, 1), by_pair(ladder_TL, 0), budget_W, target_W, cost_WPL)
    return plan._replace(quality_WT=plan.quality_WT[:, pair_T])


@compiled
def _gains(ladder_TL: Floats, alike: bool) -> Floats:
    """[T, S]: how much better each step looks. With `alike`, every ladder's steps sum to 1.

    A target needs that, to mean the part of the screen that is sharp whatever each tile costs.
    """
    gain_TS = np.zeros((len(ladder_TL), ladder_TL.shape[1] - 1))
    for tile, ladder_L in enumerate(ladder_TL):
        total = 0.0
        for step in range(len(ladder_L) - 1):
            lower, upper = ladder_L[step], ladder_L[step + 1]
            if upper > lower:  # which NaN never is
                gain_TS[tile, step] = math.log(upper / lower if lower else 1 / _BASE_LAYER_PART)
                total += gain_TS[tile, step]
        if alike and total:
            for step in range(len(ladder_L) - 1):
                gain_TS[tile, step] /= total
    return gain_TS


@compiled
def _steps(share_WT: Floats, gain_TS: Floats, cost_WTL: Floats) -> _Steps:
    """Gains and costs may be given once for all tiles, and costs once for all windows."""
    (windows, tiles), steps = share_WT.shape, gain_TS.shape[1]
    found = _Steps(
        np.empty((windows, tiles, steps + 1)),
        np.empty((windows, tiles, steps)),
        np.empty((windows, tiles * steps)),
    )
    for window, tile in np.ndindex(windows, tiles):
        cost_L = cost_WTL[window % len(cost_WTL), tile % cost_WTL.shape[1]]
        price_L, worth_S = found.price_WTL[window, tile], found.worth_WTS[window, tile]
        price_L[steps] = cost_L[steps]
        for step in range(steps - 1, -1, -1):
            price_L[step] = np.fmin(cost_L[step], price_L[step + 1])
            share = share_WT[window, tile] + _LEAST_SHARE
            worth_S[step] = share * gain_TS[tile % len(gain_TS), step]
        _rank(worth_S, price_L, found.rank_WN[window, tile * steps : (tile + 1) * steps])
    return found


@inlined
def _rank(worth_S: Floats, price_L: Floats, rank_S: Floats) -> None:
    """Steps are ranked along the ladder's concave hull: a poor one goes with a good one above."""
    start, previous_slope = 0, math.inf
    while start < len(worth_S):
        worth, best_slope, end = 0.0, 0.0, start + 1
        for step in range(start, len(worth_S)):
            worth += worth_S[step]
            slope = worth / (price_L[step + 1] - price_L[start])
            if slope > best_slope:
                best_slope, end = slope, step + 1
        # Where slopes are equal, rounding must not put a step ahead of the one below it.
        capped_slope = min(best_slope, previous_slope)
        for step in range(start, end):
            rank_S[step] = -capped_slope
        start, previous_slope = end, capped_slope


@compiled
def _buy(steps: _Steps, order_WN: Ints, budget_W: Floats, target_W: Floats) -> Plan:
    windows, tiles, qualities = steps.price_WTL.shape
    plan = Plan(
        np.zeros((windows, tiles), np.int64),
        np.zeros(windows),
        np.zeros(windows, np.bool_),
        np.zeros(windows),
    )
    for window in range(windows):
        price_TL, worth_TS = steps.price_WTL[window], steps.worth_WTS[window]
        quality_T, best, left = plan.quality_WT[window], 0.0, budget_W[window] * (1 + _SLACK)
        for tile in range(tiles):
            left -= price_TL[tile, 0]
            for worth in worth_TS[tile]:
                best += worth
        plan.over_budget_W[window] = left < 0
        needed = best * (target_W[window] - _SLACK)
        if needed > 0:
            _climb(price_TL, worth_TS, order_WN[window], left, needed, quality_T)

        reached = 0.0
        for tile in range(tiles):
            paid = price_TL[tile, quality_T[tile]]
            plan.bitrate_W[window] += paid
            # Where a better quality costs no more, it is the one to fetch.
            for step in range(qualities - 1):
                if price_TL[tile, step + 1] <= paid:
                    quality_T[tile] = step + 1
                    reached += worth_TS[tile, step]
        plan.expected_W[window] = reached / best if best else 1
    return plan


@inlined
def _climb(
    price_TL: Floats, worth_TS: Floats, order_N: Ints, left: float, needed: float, quality_T: Ints
) -> None:
    """Takes steps in order while worth is needed, passing over those that no longer fit."""
    searched = False
    for index in order_N:
        tile, step = divmod(index, worth_TS.shape[1])
        if quality_T[tile] != step:
            continue
        cost = price_TL[tile, step + 1] - price_TL[tile, step]
        # If this step would meet the target, so may a cheaper one. A search that fails is repeated
        # only for a step that fits, when it is sure to succeed.
        if worth_TS[tile, step] >= needed and (cost <= left or not searched):
            if _finish(price_TL, worth_TS, left, needed, quality_T):
                return
            searched = True
        elif cost <= left:
            quality_T[tile] += 1
            left, needed = left - cost, needed - worth_TS[tile, step]


@inlined
def _finish(
    price_TL: Floats, worth_TS: Floats, left: float, needed: float, quality_T: Ints
) -> bool:
    """Takes the cheapest climb of one tile that meets the target, if any fits."""
    best_tile, best_quality, least_cost, most_worth = -1, 0, left, 0.0
    for tile, quality in enumerate(quality_T):
        worth = 0.0
        for step in range(quality, worth_TS.shape[1]):
            worth += worth_TS[tile, step]
            cost = price_TL[tile, step + 1] - price_TL[tile, quality]
            if worth >= needed and (
                cost < least_cost or (cost == least_cost and worth > most_worth)
            ):
                best_tile, best_quality, least_cost, most_worth = tile, step + 1, cost, worth
    if best_tile >= 0:
        quality_T[best_tile] = best_quality
    return best_tile >= 0
