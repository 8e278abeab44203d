"""Which quality to fetch of each tile, for the best expected picture within a budget.

A tile's worth is the part of the screen that it is expected to fill, times the logarithm of its
bitrate: each doubling looks about as much better as the last. Every tile gets its lowest quality,
and the rest of the budget buys steps up the ladders, the most worth per bit first.

W windows · T tiles · L qualities · S steps up, T·(L - 1)
"""

from typing import NamedTuple

import numpy as np

from model.arrays import Bools, Floats, Ints

# When a step does not fit, cheaper ones behind it may. A few rounds find nearly all of them.
_ROUNDS = 4
# No tile is impossible, so a budget that is left over goes on the unlikely ones.
_LEAST_SHARE = 1e-9


class Plan(NamedTuple):
    quality_WT: Ints  # places on the ladders, from 0
    bitrate_W: Floats
    over_budget_W: Bools  # even the lowest qualities cost more


def allocate(share_WT: Floats, ladder_WTL: Floats, budget_W: Floats) -> Plan:
    """Ladders rise strictly, in bits a second. A short one is padded with NaN."""
    windows, tiles = share_WT.shape
    ladder_WTL = np.broadcast_to(ladder_WTL, (windows, tiles, ladder_WTL.shape[-1]))
    lowest_W = ladder_WTL[..., 0].sum(axis=1)
    lower_WTS, cost_WTS = ladder_WTL[..., :-1], np.diff(ladder_WTL)
    # The logarithm is concave, so each ladder's steps sort in their own order.
    worth_WTS = (share_WT[..., None] + _LEAST_SHARE) * np.log1p(cost_WTS / lower_WTS) / cost_WTS
    order_WS = np.argsort(-worth_WTS.reshape(windows, -1), kind="stable")
    order_WS += np.arange(windows)[:, None] * order_WS.shape[1]

    taken_WTS = np.zeros(cost_WTS.shape, bool)
    bitrate_W = lowest_W.copy()
    for _ in range(_ROUNDS):
        left_W1 = (budget_W * (1 + 1e-12) - bitrate_W)[:, None]
        # A step is open if it fits together with those still to be taken below it.
        climb_WTS = (cost_WTS * ~taken_WTS).cumsum(axis=-1)
        open_WS = ((climb_WTS <= left_W1[..., None]) & ~taken_WTS).take(order_WS)
        if not open_WS.any():
            break
        cost_WS = np.where(open_WS, cost_WTS.take(order_WS), 0)
        bought_WS = open_WS & (cost_WS.cumsum(axis=1) <= left_W1)
        taken_WTS.put(order_WS[bought_WS], True)
        bitrate_W += (cost_WS * bought_WS).sum(axis=1)
    return Plan(taken_WTS.sum(axis=-1), bitrate_W, lowest_W > budget_W * (1 + 1e-12))
