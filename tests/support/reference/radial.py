import numpy as np
from scipy.special import logsumexp, softmax


def log_kernel(patterns, queries, spread):
    differences = np.float64(queries)[:, None] - np.float64(patterns)[None]
    squares = np.square(differences).sum(axis=2)
    return -np.log(2) * (squares - squares.min(axis=1, keepdims=True)) / spread**2


def log_probabilities(patterns, labels, queries, spread, weights=None):
    terms = log_kernel(patterns, queries, spread) + (0 if weights is None else np.log(weights))
    sums = np.column_stack([logsumexp(terms[:, labels == c], axis=1) for c in np.unique(labels)])
    return sums - logsumexp(sums, axis=1, keepdims=True)


def mean_and_deviation(patterns, targets, queries, spread):
    shares = softmax(log_kernel(patterns, queries, spread), axis=1)
    mean = shares @ targets
    return mean, np.sqrt(np.einsum("qp,qpo->qo", shares, np.square(targets - mean[:, None])))
