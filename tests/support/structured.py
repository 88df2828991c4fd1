"""Seeded data with structure. Noise makes roundings cancel; these tables make them lean one way.

Each generator takes a `numpy.random.Generator` and a row count, and returns a float64 table that
float32 can hold in range. Draw training rows and queries in one call, so that they share a shape.
"""

import os

import numpy as np

# What files use for "no value": spreadsheets, climate models, netCDF.
FILL_VALUES = (-9999.0, 1e20, -1e20, 9.97e36)


def seeds(count):
    """`count` seeds, or `CLASSICNETS_TEST_SEEDS` of them for a longer search."""
    return range(int(os.environ.get("CLASSICNETS_TEST_SEEDS", count)))


def equal_columns(random, rows):
    """Many copies of a small column beside a large one, and a majority of zero rows."""
    width = random.choice([7, 31, 64, 191, 300])
    levels = random.choice([0, 0.7, 1, random.uniform(0.1, 2)], rows, p=[0.55, 0.15, 0.15, 0.15])
    large = random.choice([70, 4100, 1e5]) * (levels > 0)
    table = np.column_stack([np.tile(levels[:, None], width), large])
    return table[:, ::-1].copy() if random.random() < 0.5 else table


def one_hot(random, rows):
    """A few categorical columns, one block each, so that most distances are equal."""
    sizes = random.integers(2, 40, random.integers(1, 6))
    blocks = [np.eye(size)[random.integers(size, size=rows)] for size in sizes]
    return np.hstack(blocks) * random.choice([1, 0.1, 255])


def integer_grid(random, rows):
    """Points of a lattice, perhaps far from the origin: exact ties and repeated rows."""
    cells = random.integers(random.integers(2, 12), size=(rows, random.integers(1, 5)))
    return cells + random.choice([0.0, 4096.0, 1e6])


def with_fill(random, values):
    """`values` with a fill value in 1% to 60% of its cells."""
    share = random.choice([0.01, 0.1, 0.3, 0.6])
    return np.where(random.random(values.shape) < share, random.choice(FILL_VALUES), values)


def fill_values(random, rows):
    """Measurements of about 15, with a fill value in one column."""
    table = random.normal(15, 3, (rows, random.integers(2, 7)))
    column = random.integers(table.shape[1])
    table[:, column] = with_fill(random, table[:, column])
    return table


def far_clusters(random, rows):
    """Clusters of unit width, so far apart that no one centre is near them all."""
    features = random.choice([2, 5, 16, 70])
    centres = random.normal(size=(random.integers(2, 5), features)) * 10 ** random.uniform(1, 6)
    return centres[random.integers(len(centres), size=rows)] + random.normal(size=(rows, features))


STRUCTURES = {
    make.__name__: make
    for make in (equal_columns, one_hot, integer_grid, fill_values, far_clusters)
}


def zero_weights(random, table):
    """A copy of `table`, and weights. A fifth of the rows have weight zero and a huge cell."""
    weights = random.choice([0, 0.5, 1, 1, 3], len(table))
    weights[0] = 1
    spoilt, idle = table.copy(), np.flatnonzero(weights == 0)
    spoilt[idle, random.integers(table.shape[1], size=len(idle))] = random.choice(FILL_VALUES[1:])
    return spoilt, weights
