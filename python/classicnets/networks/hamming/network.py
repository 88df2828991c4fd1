"""The Hamming network."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions

from classicnets import _core
from classicnets.core import validation
from classicnets.core.estimator import Network, column_state
from classicnets.core.state import Array, Plain, Shaped, State
from classicnets.networks.hamming import competition, encodings, lists, store
from classicnets.networks.hamming.encodings import Encoded
from classicnets.networks.hamming.lists import Lists

MOST_ANSWERS = 1_000_000


@dataclass
class _Engine:
    core: _core.Hamming
    # The parameters that were last found valid: checking them takes longer than a small search.
    checked: tuple[Any, ...] = ()


class HammingNetwork(ClassifierMixin, Network):
    """The Hamming network, and its form that gives several answers.

    The first layer scores a query's similarity to each stored pattern, a MaxNet finds the most
    similar, and the last layer returns that pattern. Ties go to the lowest index.

    Parameters
    ----------
    max_answers : int
        How many competitions `answers` runs.
    epsilon : float
        How far each competition lowers its winner's similarity.
    encoding : "bits", "packed", "hex" or "symbols"
        "bits": a table of bool, 0/1 or ±1, or strings of 0 and 1. "packed": rows of uint8, or
        64-bit integers. "hex": strings of hexadecimal digits. "symbols": any equally long
        strings, whose distance is the number of positions that differ.
    inhibition : None, "adaptive", float or "random"
        Run MaxNet with these weights in `predict`, `recall` and `answers`; see `maxnet`. None
        computes its fixed point directly.
    binarize : float or None
        With "bits", take real numbers, and set the bits of those above this threshold.
    random_state : int, RandomState or None
        Seeds the weights of `inhibition="random"`.
    n_jobs : int or None
        Threads. None means `RAYON_NUM_THREADS`, else `OMP_NUM_THREADS`, else every core.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    patterns_ : the stored patterns, in the form they were given. Indices refer to its rows.
    n_patterns_ : their number.
    width_ : the number of bits or symbols in a pattern.
    encoding_ : the encoding in use.
    classes_, pattern_classes_ : the sorted labels and each pattern's place among them, if fitted
        with `y`.
    """

    _fields = {
        **Network._fields,
        **store.FIELDS,
        "classes_": Shaped(axes=("classes",), dtypes=(), absent=True),
        "pattern_classes_": Shaped(axes=("patterns",), dtypes=("uint32",), absent=True),
        "_seed": Plain(types=(int,), optional=True),
    }
    _parameter_constraints = {
        **Network._parameter_constraints,
        "max_answers": [Interval(Integral, 1, MOST_ANSWERS, closed="both")],
        "epsilon": [Interval(Real, 0, None, closed="neither")],
        "encoding": [StrOptions(set(encodings.ENCODINGS))],
        "inhibition": [None, *competition.INHIBITIONS],
        "binarize": [None, Interval(Real, None, None, closed="neither")],
        "random_state": ["random_state"],
    }

    encoding_: str
    width_: int
    classes_: Array
    pattern_classes_: Array
    _codes: Array
    _given_dtype: str
    _threshold: float | None
    _seed: int | None

    def __init__(
        self,
        max_answers: int = 3,
        epsilon: float = 0.3,
        encoding: str = "bits",
        inhibition: float | str | None = None,
        *,
        binarize: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.max_answers = max_answers
        self.epsilon = epsilon
        self.encoding = encoding
        self.inhibition = inhibition
        self.binarize = binarize
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Store the rows as patterns. A `sample_weight` matters only if zero: it drops the row."""
        return self._add(X, y, None, sample_weight, continuing=False)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Store more patterns after the earlier ones. `classes` declares labels with none yet."""
        return self._add(X, y, classes, sample_weight, continuing=self.__sklearn_is_fitted__())

    @property
    def patterns_(self) -> Array:
        patterns = encodings.decode(store.patterns_of(self._state()), self.encoding_)
        patterns.flags.writeable = False
        return patterns

    @property
    def n_patterns_(self) -> int:
        self._require_fitted()
        return len(self._codes)

    def predict(self, X: Any) -> Array:
        """The winner's label, or its index if the network was fitted without labels."""
        return self._labels(self._winners(X))

    def recall(self, X: Any) -> Array:
        """The winner's stored pattern, in the form it was given."""
        winners = self._winners(X)
        patterns = store.taken(store.patterns_of(self._state()), winners)
        return encodings.decode(patterns, self.encoding_)

    def similarity(self, X: Any) -> Array:
        """The share of positions that match, rows by patterns."""
        queries = self._queries(X).codes
        return self._scored(self._engine.core.similarities, queries)

    def answers(self, X: Any, return_similarity: bool = False) -> Any:
        """The winners of `max_answers` competitions: rows of pattern indices, −1 for a skip.

        After each competition the winner's similarity drops by `epsilon`. A winner that has
        answered before gives a skip. With `return_similarity`, returns `(indices, similarities)`:
        the similarities are those before any drop, and −1 for a skip.
        """
        distances, indices = self._competitions(self._queries(X).codes, self.max_answers)
        if return_similarity:
            return indices, lists.similarities(distances, self.width_)
        return indices

    def kneighbors(self, X: Any, k: int = 1) -> Lists:
        """`(distances, indices)` of `k` patterns: nearest first, ties by lowest index."""
        if type(k) is not int and (isinstance(k, bool) or not isinstance(k, Integral)):
            raise TypeError(f"k must be a whole number, not {k!r}.")
        if not 1 <= k <= self.n_patterns_:
            raise ValueError(f"k must be from 1 to the {self.n_patterns_} patterns, not {k}.")
        return self._nearest(self._queries(X).codes, k)

    def radius_neighbors(self, X: Any, radius: float) -> Lists:
        """`(distances, indices)` of the patterns at `radius` or nearer, ordered as by `kneighbors`.

        Each is an array of objects, with an array for each row.
        """
        lists.require_distance(radius, "radius")
        queries, radius = self._queries(X).codes, int(min(radius, self.width_))
        distances, indices, bounds = self._scored(self._engine.core.within, queries, radius)
        return _split(distances, bounds), _split(indices, bounds)

    def match(self, X: Any, max_distance: float | None = None, min_margin: float = 0) -> Array:
        """The nearest pattern's index, or −1 if it is in doubt.

        It is when its distance is over `max_distance`, or when the runner-up is less than
        `min_margin` positions further away.
        """
        if max_distance is not None:
            lists.require_distance(max_distance, "max_distance")
        lists.require_distance(min_margin, "min_margin")
        nearest = self._nearest(self._queries(X).codes, 2 if min_margin else 1)
        return lists.matches(nearest, max_distance, min_margin)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        # Two real features become two bits, which cannot tell scikit-learn's test blobs apart.
        tags.classifier_tags.poor_score = True
        return tags

    def _labels(self, winners: Array) -> Array:
        has_labels = "classes_" in self.__dict__
        return self.classes_[self.pattern_classes_[winners]] if has_labels else winners

    def _nearest(self, queries: Array, k: int) -> Lists:
        """Lists of `k` patterns, or of all there are."""
        return self._scored(self._engine.core.nearest, queries, min(k, len(self._codes)))

    def _winners(self, X: Any) -> Array:
        queries = self._queries(X).codes
        is_direct = self.inhibition is None
        return lists.winners((self._nearest if is_direct else self._competitions)(queries, 1))

    def _competitions(self, queries: Array, count: int) -> Lists:
        parameters = (self.max_answers, self.epsilon, self.inhibition)
        if list(map(id, parameters)) != list(map(id, self._engine.checked)):
            self._validate_params()
            self._engine.checked = parameters
        if self.inhibition is None:
            nearest = self._nearest(queries, count)
            return lists.answers(nearest, self.width_, self.epsilon, count, self._quietly)
        seed = self._seed
        if seed is None:
            seed = competition.draw_seed(self.inhibition, self.random_state)
        layer, epsilon = competition.layer(self.inhibition, seed), float(self.epsilon)
        return self._scored(self._engine.core.compete, queries, layer, epsilon, count)

    def _queries(self, X: Any) -> Encoded:
        """`X` encoded as the patterns were, and as wide."""
        self._require_fitted()
        if type(X) not in (np.ndarray, list) or "feature_names_in_" in self.__dict__:
            self._check_columns(X)
        rows = encodings.encode(X, self.encoding_, self._threshold, self.width_)
        given, stored = rows.form.dtype, self._given_dtype
        # Which byte of an integer comes first is anyone's guess.
        if (
            self.encoding_ == "packed"
            and len(rows.codes)
            and (given == "uint8") != (stored == "uint8")
        ):
            raise TypeError(f"X holds {given} from row 0 on, but the patterns are {stored}.")
        if rows.width != self.width_:
            columns = store.columns(rows, self.encoding_)
            per_column = rows.width // columns
            raise ValueError(
                f"X has {columns} features, but {type(self).__name__} is expecting "
                f"{self.width_ // per_column} features as input: row 0 has {rows.width} bits, "
                f"and a pattern {self.width_}."
            )
        return rows

    def _add(self, X: Any, y: Any, declared: Any, sample_weight: Any, *, continuing: bool) -> Self:
        self._validate_params()
        rows, state = (self._queries(X), self._state()) if continuing else self._first_rows(X)
        count = len(rows.codes)
        if continuing and (y is None) == ("classes_" in state):
            raise ValueError("y must be given with every batch of patterns, or with none.")
        if y is None and declared is not None:
            raise ValueError("classes is given, but y is not.")
        kept = None
        if sample_weight is not None:
            kept = np.flatnonzero(validation.sample_weights(sample_weight, count))
            rows = store.taken(rows, kept)
        if y is not None:
            classes, codes, moved = validation.growing_labels(
                y, count, declared, state.get("classes_")
            )
            parts = [
                moved[state.get("pattern_classes_", [])],
                codes if kept is None else codes[kept],
            ]
            state |= {"classes_": classes, "pattern_classes_": np.concatenate(parts)}
        if continuing:
            rows = store.joined(store.patterns_of(state), rows)
        if state.get("_seed") is None:
            state["_seed"] = competition.draw_seed(self.inhibition, self.random_state)
        self._adopt(state | store.state_of(rows))
        return self

    def _first_rows(self, X: Any) -> tuple[Encoded, State]:
        if self.binarize is not None and self.encoding != "bits":
            raise ValueError(f'binarize needs encoding="bits", not {self.encoding!r}.')
        threshold = None if self.binarize is None else float(self.binarize)
        rows = encodings.encode(X, self.encoding, threshold, None)
        state = column_state(X, store.columns(rows, self.encoding))
        return rows, state | {"encoding_": self.encoding, "_threshold": threshold}

    def _pack(self, state: State) -> _Engine:
        store.require_consistent(state)
        if ("classes_" in state) != ("pattern_classes_" in state):
            raise ValueError("classes_ and pattern_classes_ need each other")
        if "classes_" in state and state["pattern_classes_"].max(initial=0) >= len(
            state["classes_"]
        ):
            raise ValueError("pattern_classes_ has a place that classes_ lacks")
        if not 0 <= (state["_seed"] or 0) < 2**64:
            raise ValueError(f"_seed cannot be {state['_seed']}")
        return _Engine(_core.Hamming(state["_codes"], state["width_"], self._quietly))


def _split(values: Array, bounds: Array) -> Array:
    parts = (values[start:end] for start, end in pairwise(bounds.tolist()))
    return np.fromiter(parts, object, len(bounds) - 1)
