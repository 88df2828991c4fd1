"""Whether a model was trained on the rows that it is measured on, by its training histograms.

Two separate samples differ in each bin by chance, and rows that they share take that difference
away. So Pearson's χ² over its degrees of freedom is about the share of rows, among those of both
samples, that are in only one.
"""

import numpy as np

from classicnets.core.histograms import Histograms

# For separate samples that share is near 1. Columns that go together make it vary more, but rarely
# to below this.
_LEAST_BY_CHANCE = 0.45
_FEWEST_BINS = 30


def extent(trained: Histograms | None, seen: Histograms | None) -> str | None:
    """How many of the rows `seen` it was trained on, in a word. None if nothing shows any."""
    if not (trained and seen and trained.rows and seen.rows):
        return None
    bins = np.union1d(trained.bins, seen.bins)
    counts = np.zeros((2, len(bins)))
    for row, own in zip(counts, (trained, seen), strict=True):
        row[bins.searchsorted(own.bins)] = own.counts
    if (counts[0] == counts[1]).all():
        return "all"
    sizes, freedom = np.array([[trained.rows], [seen.rows]]), len(bins) - len(trained.scales)
    expected = counts.sum(axis=0) * sizes / sizes.sum()
    statistic = (np.square(counts - expected) / expected).sum()
    return "many" if freedom >= _FEWEST_BINS and statistic < _LEAST_BY_CHANCE * freedom else None
