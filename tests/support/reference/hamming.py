"""The Hamming network and MaxNet, literally: every distance, every round, exact fractions."""

from fractions import Fraction

import numpy as np

SEGMENTS = "1110111 0010010 0111101 0111011 1011010 1101011 1101111 0110010 1111111 1111011"
DIGITS = np.array([[int(bit) for bit in digit] for digit in SEGMENTS.split()])


def distances(patterns, queries):
    return (np.asarray(queries)[:, None, :] != np.asarray(patterns)[None, :, :]).sum(axis=2)


def nearest(patterns, queries, k):
    table = distances(patterns, queries)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(table, order, axis=1), order


def answers(patterns, queries, epsilon, count):
    width = np.shape(patterns)[1]
    rows = []
    for row in distances(patterns, queries).tolist():
        similarity = [Fraction(width - distance, width) for distance in row]
        found = []
        for _ in range(count):
            winner = max(range(len(row)), key=lambda i: (similarity[i], i not in found, -i))
            found.append(-1 if winner in found else winner)
            similarity[winner] -= epsilon
        rows.append(found)
    return np.array(rows)


def maxnet_trace(start, weight=None):
    """The activations round by round, until the active ones are equal. No weight is adaptive."""
    trace = [[Fraction(int(value)) for value in start]]
    while len(set(active := [value for value in trace[-1] if value])) > 1:
        e, total = weight or Fraction(1, len(active) - 1), sum(active)
        trace.append([max(0, value - e * (total - value)) for value in trace[-1]])
    return np.array(trace, dtype=float)
