"""Finding the most players that a service holds within a latency target."""

from collections.abc import Callable

from loadtest.summary import Summary

MOST_PLAYERS = 25_000
_PRECISION = 1.1


def search(try_with: Callable[[int], Summary], first: int, p99_ms: float) -> list[Summary]:
    """Doubles the players until the target is missed, then closes in. Returns every try."""
    tries, held, missed, players = [], 0, None, first
    while True:
        tries.append(try_with(players))
        if tries[-1].holds(p99_ms):
            held = players
        else:
            missed = players
        if held >= MOST_PLAYERS or (missed and missed <= max(held * _PRECISION, held + 1)):
            return tries
        players = (held + missed) // 2 if missed else min(2 * held, MOST_PLAYERS)
