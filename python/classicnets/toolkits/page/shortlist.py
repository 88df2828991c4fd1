"""The rows that a page shows, chosen as the blocks go by."""

from collections.abc import Callable

import numpy as np
import polars as pl

from classicnets.core.state import Array


class Shortlist:
    """The `most` rows of lowest key in each group, by rising key. Of equals, the first stays."""

    def __init__(self, groups: int, most: int) -> None:
        self.texts = pl.DataFrame()
        self.groups, self._keys = np.empty(0, np.int64), np.empty(0)
        self._most = most
        # The key to beat in each group.
        self._bars = np.full(groups, np.inf if most else -np.inf)

    @property
    def ranks(self) -> Array:
        return _ranks(self.groups)

    def add(self, groups: Array, keys: Array, texts: Callable[[Array], pl.DataFrame]) -> None:
        """Group −1 is none. `texts` is asked only for the rows that make the list."""
        new = np.flatnonzero((groups >= 0) & (keys < self._bars[groups]))
        if not len(new):
            return
        old = len(self.groups)
        groups, keys = np.r_[self.groups, groups[new]], np.r_[self._keys, keys[new]]
        order = np.argsort(keys, kind="stable")
        ranks = _ranks(groups[order])
        last, kept = order[ranks == self._most - 1], order[ranks < self._most]
        self._bars[groups[last]] = keys[last]
        self.groups, self._keys = groups[kept], keys[kept]
        is_new = kept >= old
        joined = pl.concat([self.texts, texts(new[kept[is_new] - old])], how="diagonal")
        self.texts = joined[np.where(is_new, old + np.cumsum(is_new) - 1, kept)]


def _ranks(groups: Array) -> Array:
    """How many of its group come before each."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
