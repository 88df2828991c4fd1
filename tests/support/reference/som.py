import numpy as np


def squared_grid_distances(shape, topology, toroidal):
    rows, columns = np.divmod(np.arange(shape[0] * shape[1]), shape[1])
    hexagonal = topology == "hexagonal"
    x = columns + 0.5 * (rows % 2) * hexagonal
    across, down = np.abs(x[:, None] - x), np.abs(rows[:, None] - rows)
    if toroidal:
        across, down = np.minimum(across, shape[1] - across), np.minimum(down, shape[0] - down)
    return across**2 + down**2 * (0.75 if hexagonal else 1)


def pull(neighborhood, squares, sigma):
    return {
        "gaussian": np.exp(-squares / (2 * sigma**2)),
        "bubble": 1.0 * (squares <= sigma**2 + 1e-9),
        "epanechnikov": np.maximum(0, 1 - squares / sigma**2),
    }[neighborhood]


def distances(X, weights, metric):
    seen = ~np.isnan(X)[:, None]
    rows, units = np.nan_to_num(np.float64(X))[:, None], np.float64(weights) * seen
    if metric == "cosine":
        lengths = np.linalg.norm(rows, axis=2) * np.linalg.norm(units, axis=2)
        return 1 - (rows * units).sum(axis=2) / np.maximum(lengths, 1e-300)
    return np.linalg.norm(rows - units, ord=1 if metric == "manhattan" else 2, axis=2)


def batch(X, weights, squares, neighborhood, metric, sigmas, sample_weight):
    for sigma in sigmas:
        pulls = pull(neighborhood, squares, sigma)[:, distances(X, weights, metric).argmin(axis=1)]
        sums, totals = (
            (pulls * sample_weight) @ table for table in (np.nan_to_num(X), ~np.isnan(X))
        )
        weights = np.where(totals > 0, sums / np.where(totals > 0, totals, 1), weights)
    return weights


def online(X, weights, squares, neighborhood, metric, sigmas, rates):
    for step, (sigma, rate) in enumerate(zip(sigmas, rates, strict=True)):
        row = X[step % len(X)]
        pulls = pull(neighborhood, squares[distances(row[None], weights, metric).argmin()], sigma)
        weights = weights + rate * pulls[:, None] * np.nan_to_num(row - weights)
    return weights
