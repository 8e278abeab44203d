"""Which quality to fetch of each tile: the cheapest plan that meets a target, within a budget.

A tile's worth is the part of the screen that it is expected to fill, times the logarithm of its
bitrate: each doubling looks about as much better as the last. Every tile starts at its lowest
quality. Steps up the ladders are then bought, the most worth per bit first, until the target is
met or the budget is spent.

W windows · T tiles · P pairs of tiles · L qualities · S steps up a ladder, L - 1
N steps of all tiles, T·S
"""

from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats, Ints

# When a step does not fit, cheaper ones behind it may. A few rounds find nearly all of them.
_ROUNDS = 4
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


def allocate(
    share_WT: Floats,
    ladder_WTL: Floats,
    budget_W: Floats,
    target_W: Floats | None = None,
    cost_WTL: Floats | None = None,
) -> Plan:
    """Ladders rise strictly, in bits a second, and broadcast over windows and tiles.

    A short ladder is padded with NaN, and one that starts at 0 is of a tile that may be skipped.
    `cost_WTL` holds the segments' real bitrates, if they are known. Those need not rise.
    """
    shape = (*share_WT.shape, ladder_WTL.shape[-1])
    gain_WTS = _gains(ladder_WTL, alike=target_W is not None)
    slope_WTS: Floats
    if cost_WTL is None:
        # The logarithm is concave, so each ladder's steps sort in their own order.
        price_WTL, slope_WTS = ladder_WTL, gain_WTS / np.diff(ladder_WTL)
    else:
        # A quality's price is that of the cheapest segment that is at least as good.
        price_WTL = np.fmin.accumulate(cost_WTL[..., ::-1], axis=-1)[..., ::-1]
        slope_WTS = _concave_slopes(gain_WTS, price_WTL)
    price_WTL = np.broadcast_to(price_WTL, shape)

    share_WT1: Floats = share_WT[..., None].astype(np.float64) + _LEAST_SHARE
    worth_WTS, lowest_W = share_WT1 * gain_WTS, price_WTL[..., 0].sum(axis=1)
    best_W = worth_WTS.sum(axis=(1, 2))
    left_W = budget_W * (1 + _SLACK) - lowest_W
    needed_W = None if target_W is None else best_W * (target_W - _SLACK)
    taken_WTS = _buy(share_WT1 * slope_WTS, worth_WTS, np.diff(price_WTL), left_W, needed_W)

    paid_WT1 = np.take_along_axis(price_WTL, taken_WTS.sum(axis=-1, keepdims=True), axis=-1)
    # Where a better quality costs no more, it is the one to fetch.
    taken_WTS = price_WTL[..., 1:] <= paid_WT1
    reached_W = (worth_WTS * taken_WTS).sum(axis=(1, 2))
    expected_W = np.divide(reached_W, best_W, out=np.ones(len(best_W)), where=best_W > 0)
    return Plan(taken_WTS.sum(axis=-1), paid_WT1.sum(axis=(1, 2)), left_W < 0, expected_W)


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


def _gains(ladder_WTL: Floats, alike: bool) -> Floats:
    """How much better each step looks. With `alike`, every ladder's steps sum to 1.

    A target needs that, to mean the part of the screen that is sharp whatever each tile costs.
    """
    lower_WTS, upper_WTS = ladder_WTL[..., :-1], ladder_WTL[..., 1:]
    lower_WTS = np.where(lower_WTS == 0, upper_WTS * _BASE_LAYER_PART, lower_WTS)
    gain_WTS: Floats = np.fmax(np.log(upper_WTS / lower_WTS), 0)
    if alike:
        gain_WTS /= np.maximum(gain_WTS.sum(axis=-1, keepdims=True), _SLACK)
    return gain_WTS


def _concave_slopes(gain_WTS: Floats, price_WTL: Floats) -> Floats:
    """Gain per bit along each ladder's concave hull, so a poor step goes with a good one above it.

    A step's slope is the least, over the qualities below it, of the best climb from there past it.
    """
    slope_WTS: Floats = np.full(price_WTL[..., 1:].shape, np.inf)
    for start in range(slope_WTS.shape[-1]):
        extra = np.maximum(price_WTL[..., start + 1 :] - price_WTL[..., start, None], _SLACK)
        climbs = gain_WTS[..., start:].cumsum(axis=-1) / extra
        best = np.fmax.accumulate(climbs[..., ::-1], axis=-1)[..., ::-1]
        np.minimum(slope_WTS[..., start:], best, out=slope_WTS[..., start:])
    return slope_WTS


def _buy(
    rank_WTS: Floats, worth_WTS: Floats, cost_WTS: Floats, left_W: Floats, needed_W: Floats | None
) -> Bools:
    """Takes steps by falling rank, while bits are left and, with a target, worth is needed."""
    windows = len(left_W)
    order_WN = np.argsort(-rank_WTS.reshape(windows, -1), kind="stable")
    order_WN += np.arange(windows)[:, None] * order_WN.shape[1]
    cost_WN, worth_WN = cost_WTS.take(order_WN), worth_WTS.take(order_WN)

    taken_WTS = np.zeros(cost_WTS.shape, bool)
    for _ in range(_ROUNDS):
        open_WN = np.isfinite(_climbs(cost_WTS, taken_WTS, left_W)).take(order_WN)
        if not open_WN.any():
            break
        bought_WN = open_WN & (np.where(open_WN, cost_WN, 0).cumsum(axis=1) <= left_W[:, None])
        if needed_W is not None:
            # Stop one step short of the target, since a cheaper step may do for the rest.
            bought_WN &= (worth_WN * open_WN).cumsum(axis=1) < needed_W[:, None]
            needed_W = needed_W - (worth_WN * bought_WN).sum(axis=1)
        taken_WTS.put(order_WN[bought_WN], True)
        left_W = left_W - cost_WN.sum(axis=1, where=bought_WN)
        if needed_W is not None:
            met_W = _finish(worth_WTS, _climbs(cost_WTS, taken_WTS, left_W), taken_WTS, needed_W)
            if met_W.all():
                break
            left_W, needed_W = np.where(met_W, -1, left_W), np.where(met_W, 0, needed_W)
    return taken_WTS


def _climbs(cost_WTS: Floats, taken_WTS: Bools, left_W: Floats) -> Floats:
    """What each step costs with those still to take below it; infinite if taken or too dear."""
    climb_WTS = (cost_WTS * ~taken_WTS).cumsum(axis=-1)
    return np.where((climb_WTS <= left_W[:, None, None]) & ~taken_WTS, climb_WTS, np.inf)


def _finish(worth_WTS: Floats, climb_WTS: Floats, taken_WTS: Bools, needed_W: Floats) -> Bools:
    """Takes the cheapest climb that meets the target, if any. Says which windows now meet it."""
    windows, _, steps = taken_WTS.shape
    worth_WN = (worth_WTS * ~taken_WTS).cumsum(axis=-1).reshape(windows, -1)
    cost_WN = np.where(worth_WN >= needed_W[:, None], climb_WTS.reshape(windows, -1), np.inf)
    least_W = cost_WN.min(axis=1)
    best_W = (worth_WN * (cost_WN == least_W[:, None])).argmax(axis=1)
    finished_W = np.isfinite(least_W) & (needed_W > 0)
    tile, step = np.divmod(best_W[finished_W], steps)
    taken_WTS[finished_W, tile] = np.arange(steps) <= step[:, None]
    met_W: Bools = finished_W | (needed_W <= 0)
    return met_W
