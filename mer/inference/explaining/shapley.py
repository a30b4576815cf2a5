"""Shapley values, from random orders of the players and their reverses."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np


def shapley(worth: Callable[[frozenset[str]], np.ndarray], players: Sequence[str], pairs: int) -> np.ndarray:
    """(players, outputs): what each player adds to the `worth` of those before it, on average over orders.

    The values add up to the worth of all less that of none. One pair of orders gives them exactly if no three
    players interact.
    """
    worth, random = cache(worth), np.random.default_rng(0)
    total = np.zeros((len(players), len(worth(frozenset()))))
    for _ in range(pairs):
        drawn = random.permutation(len(players))
        for order in (drawn, drawn[::-1]):
            joined = (frozenset(players[i] for i in order[:count]) for count in range(len(order) + 1))
            total[order] += np.diff([worth(present) for present in joined], axis=0)
    return total / (2 * pairs)
