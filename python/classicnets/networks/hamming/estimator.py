"""The Hamming network as an estimator."""

from numbers import Integral, Real
from operator import is_
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from classicnets.core import parameters, targets, validation
from classicnets.core.estimator import Estimator, Fitted, progress, updating
from classicnets.core.model import column_state
from classicnets.core.parameters import Interval, StrOptions
from classicnets.core.state import Array, State
from classicnets.networks.hamming import competition, encodings, lists, patterns
from classicnets.networks.hamming.encodings import Encoded
from classicnets.networks.hamming.lists import Lists
from classicnets.networks.hamming.model import Competition, HammingModel

MOST_ANSWERS = 1_000_000
_CHECKED: WeakKeyDictionary["HammingNetwork", Competition] = WeakKeyDictionary()


class HammingNetwork(ClassifierMixin, Estimator[HammingModel]):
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
        "bits": a table of bool, 0/1 or ±1, or strings of 0 and 1. "packed": rows of uint8 or
        int8, bytes, or 64-bit integers. "hex": strings of hexadecimal digits, with or without 0x.
        "symbols": any equally long strings, whose distance is the number of positions that
        differ. Several columns of strings are one pattern.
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
    classes_, pattern_classes_ : the sorted labels and each pattern's index among them, if fitted
        with `y`.
    """

    _parameter_constraints = {
        "max_answers": [Interval(Integral, 1, MOST_ANSWERS, closed="both")],
        "epsilon": parameters.POSITIVE,
        "encoding": [StrOptions(set(encodings.ENCODINGS))],
        "inhibition": [None, *competition.INHIBITIONS],
        "binarize": [None, Interval(Real, None, None, closed="neither")],
        "random_state": ["random_state"],
    }

    encoding_ = Fitted[str]()
    width_ = Fitted[int]()
    classes_ = Fitted[Array](absent=True)
    pattern_classes_ = Fitted[Array](absent=True)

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
        return self._add(X, y, classes, sample_weight, continuing=True)

    def remove(self, indices: Any) -> Self:
        """Forget these patterns. Later indices close up, as in a fit without their rows."""
        with updating(self):
            model = self.model_
            gone = model.removable(indices)
            self.model_ = model.changed(
                model.store.without(gone), {}, model.take("codes", gone), -1
            )
        return self

    @property
    def patterns_(self) -> Array:
        model = self.model_
        given = encodings.decode(model.stored, model.encoding)
        given.flags.writeable = False
        return given

    @property
    def n_patterns_(self) -> int:
        return self.model_.n_patterns

    def predict(self, X: Any) -> Array:
        """The winner's label, or its index if the network was fitted without labels."""
        return self._score(self.model_.predict, X, self._competition())

    def recall(self, X: Any) -> Array:
        """The winner's stored pattern, in the form it was given."""
        return self._score(self.model_.recall, X, self._competition())

    def similarity(self, X: Any) -> Array:
        """The share of positions that match, rows by patterns."""
        return self._score(self.model_.similarity, X)

    def answers(self, X: Any, return_similarity: bool = False) -> Any:
        """The winners of `max_answers` competitions: rows of pattern indices, −1 for a skip.

        After each competition the winner's similarity drops by `epsilon`. A winner that has
        answered before gives a skip. With `return_similarity`, returns `(indices, similarities)`:
        the similarities are those before any drop, and −1 for a skip.
        """
        model = self.model_
        distances, indices = self._score(model.answers, X, self._competition())
        if return_similarity:
            return indices, lists.similarities(distances, model.width)
        return indices

    def kneighbors(self, X: Any, k: int = 1) -> Lists:
        """`(distances, indices)` of `k` patterns: nearest first, ties by lowest index."""
        return self._score(self.model_.kneighbors, X, k)

    def radius_neighbors(self, X: Any, radius: float) -> Lists:
        """`(distances, indices)` of the patterns at `radius` or nearer, ordered as by `kneighbors`.

        Each is an array of objects, with an array for each row.
        """
        return self._score(self.model_.radius_neighbors, X, radius)

    def match(self, X: Any, max_distance: float | None = None, min_margin: float = 0) -> Array:
        """The nearest pattern's index, or −1 if it is in doubt.

        It is when its distance is over `max_distance`, when the runner-up is less than
        `min_margin` positions further away, or when it has no symbol in common with the row.
        """
        return self._score(self.model_.match, X, max_distance, min_margin)

    def pairs(self, radius: float) -> tuple[Array, Array, Array]:
        """`(first, second, distance)` of the stored patterns at `radius` or nearer to each other.

        Each pair comes once, with `first < second`, ordered by `first` and then by `second`.
        """
        model = self.model_
        with progress(self, model.n_patterns, "pattern", delay=0.5) as call:
            return model.pairs(radius, call)

    def groups(self, radius: float) -> Array:
        """Each stored pattern's group of near duplicates, numbered from 0 as they first appear.

        Two patterns share a group if a chain of patterns joins them, in steps of `radius` or less.
        """
        model = self.model_
        with progress(self, model.n_patterns, "pattern", delay=0.5) as call:
            return model.groups(radius, call)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        # Two real features become two bits, which cannot tell scikit-learn's test blobs apart.
        tags.classifier_tags.poor_score = True
        return tags

    def _competition(self) -> Competition:
        given, rules = (self.max_answers, self.epsilon, self.inhibition), _CHECKED.get(self)
        # Checking takes longer than a small search, so only other values than the last are.
        if rules is None or not all(map(is_, given, rules)):
            self.check_parameters()
            rules = _CHECKED[self] = Competition(*given)
        if self.inhibition == "random" and self.model_.seed is None:
            return rules._replace(seed=competition.draw_seed("random", self.random_state))
        return rules

    def _add(self, X: Any, y: Any, declared: Any, sample_weight: Any, *, continuing: bool) -> Self:
        with self._training(continuing=continuing) as earlier:
            rows, state = (earlier.encoded(X), {}) if earlier else self._first_rows(X)
            if earlier and (y is None) != (earlier.store.declared is None):
                raise ValueError("y must be given with every batch of patterns, or with none.")
            if y is None and declared is not None:
                raise ValueError("classes is given, but y is not.")
            count, classes, codes = len(rows.codes), None, None
            if y is not None:
                classes, codes = targets.batch_labels(y, count, declared, earlier)
            if sample_weight is not None:
                kept = np.flatnonzero(validation.sample_weights(sample_weight, count))
                rows, codes = patterns.taken(rows, kept), None if codes is None else codes[kept]
            added: State = {
                "codes": rows.codes,
                "capitals": rows.capitals,
                "pattern_classes": codes,
            }
            if earlier is None or earlier.seed is None:
                state["seed"] = competition.draw_seed(self.inhibition, self.random_state)
            if earlier is None:
                state |= HammingModel.state_of(rows.form)
                self.model_ = HammingModel(**state, **added, width=rows.width, classes=classes)
            else:
                state |= HammingModel.state_of(patterns.joined_form(earlier.form, rows.form))
                self.model_ = earlier.changed(
                    earlier.appended(added, classes), state, rows.codes, 1
                )
        return self

    def _first_rows(self, X: Any) -> tuple[Encoded, State]:
        if self.binarize is not None and self.encoding != "bits":
            raise ValueError(f'binarize needs encoding="bits", not {self.encoding!r}.')
        threshold = None if self.binarize is None else float(self.binarize)
        rows = encodings.encode(X, self.encoding, threshold, None)
        state = column_state(X, patterns.columns(rows, self.encoding))
        return rows, state | {"encoding": self.encoding, "threshold": threshold}
