from fractions import Fraction

import numpy as np
import pytest
from reference import hamming as reference

from classicnets import HammingNetwork, maxnet

EVERY_INPUT = np.unpackbits(np.arange(128, dtype=np.uint8)[:, None], axis=1)[:, 1:]
MATCHES = 7 - reference.distances(reference.DIGITS, EVERY_INPUT)


@pytest.mark.parametrize("weight", [None, Fraction(1, 10)])
def test_traces_equal_the_formula_in_exact_fractions(weight):
    inhibition = float(weight) if weight else "adaptive"
    winners, rounds, traces = maxnet(MATCHES, inhibition, return_trace=True)
    np.testing.assert_array_equal(winners, MATCHES.argmax(axis=1))
    for start, count, trace in zip(MATCHES, rounds, traces, strict=True):
        expected = reference.maxnet_trace(start, weight)
        assert count == len(expected) - 1
        np.testing.assert_allclose(trace, expected, atol=1e-12)
    assert sum(np.count_nonzero(trace[-1]) > 1 for trace in traces) == 57


@pytest.mark.parametrize(("neurons", "bits"), [(2, 1), (10, 7), (1000, 64), (20_000, 1024)])
def test_adaptive_inhibition_ends_within_its_bound(neurons, bits):
    random = np.random.default_rng(neurons)
    shape = (10, neurons)
    rows = np.vstack([random.binomial(bits, 0.5, shape), random.integers(0, bits + 1, shape)])
    winners, rounds = maxnet(rows)
    np.testing.assert_array_equal(winners, rows.argmax(axis=1))
    assert rounds.max() <= np.log2(neurons) + np.log2(bits) / 2 + 0.5


@pytest.mark.parametrize("inhibition", ["adaptive", "random", 1e-300, 0.25, 1, 1e300])
def test_it_always_ends_with_a_winner(inhibition):
    rows = [[0, 0, 0], [2, 2, 2], [0, 0, 3], [5, 6, 6], [5, 6, 5.5]]
    winners, _ = maxnet(rows, inhibition, random_state=0)
    assert (winners[0], winners[2]) == (0, 2)
    if inhibition != "random":
        assert winners.tolist() == [0, 0, 2, 1, 1]


def test_a_round_that_would_silence_all_is_not_run():
    winner, rounds, trace = maxnet([5, 6, 5.5], 2.0, return_trace=True)
    assert (winner, rounds, trace.tolist()) == (1, 0, [[5, 6, 5.5]])


def test_rounds_can_be_limited():
    assert maxnet([1.0, 1.1, 0.9], 0.001, max_rounds=5) == (1, 5)


def test_random_weights_are_seeded_and_often_wrong():
    runs = np.array([maxnet(MATCHES, "random", random_state=seed)[0] for seed in range(100)])
    np.testing.assert_array_equal(runs[3], maxnet(MATCHES, "random", random_state=3)[0])
    wrong = MATCHES[np.arange(128), runs] < MATCHES.max(axis=1)
    assert 0.3 < wrong.mean() < 0.5


def test_the_network_runs_the_same_random_layer():
    network = HammingNetwork(inhibition="random", random_state=4).fit(reference.DIGITS)
    winners, _ = maxnet(MATCHES, "random", random_state=4)
    np.testing.assert_array_equal(network.predict(EVERY_INPUT), winners)
    np.testing.assert_array_equal(network.answers(EVERY_INPUT)[:, 0], winners)


@pytest.mark.parametrize("inhibition", ["adaptive", 0.01, "random"])
def test_threads_and_layouts_change_nothing(inhibition):
    rows = np.random.default_rng(0).random((500, 50), dtype=np.float32)
    expected = maxnet(rows, inhibition, random_state=0, n_jobs=1)
    for same in (rows, np.asfortranarray(rows), rows.astype(">f8")):
        np.testing.assert_array_equal(maxnet(same, inhibition, random_state=0, n_jobs=3), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [3, np.nan]],), "activations .* row 1, column 1 is NaN"),
        (([[1, -2]],), "activations .* row 0, column 1 is -2"),
        (([[1, "a"]],), "activations has 'a' at row 0, column 1"),
        (([[1, 2], [3]],), "activations has rows of different lengths"),
        (([],), "activations"),
        (([1, 2], 0), "inhibition"),
        (([1, 2], np.nan), "inhibition"),
        (([1, 2], "strong"), "inhibition"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        maxnet(*arguments)
