"""Training a multilayer perceptron out of core: rows come to it a bufferful at a time."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from dask.base import compute
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

from classicnets.core import targets, validation
from classicnets.core.estimator import progress
from classicnets.core.state import Array, State
from classicnets.networks.mlp.solvers import Examples
from classicnets.toolkits.dask.dataset import Block, Dataset
from classicnets.toolkits.dask.statistics import Statistics

# A buffer draws on this many stretches of the rows. With rows sorted by class, whole blocks in
# turn would each teach the network one class and undo the last.
_STRETCHES = 16
_SLOWEST_RATE = 1e-6


def train(model: Any, data: Dataset, buffer_size: int) -> bool:
    """Train and keep the result, or the last whole epoch on Ctrl-C."""
    if getattr(model, "solver", None) not in ("adam", "sgd"):
        return False
    # Several columns of labels are marks of 0 and 1.
    has_labels = is_classifier(model) and data.target_width == 1
    known = Statistics.of(data, "labels" if has_labels else "values", sparse=True)
    if known.size <= buffer_size:
        model.fit(*data.gathered())
        return True
    if getattr(model, "loss", None) == "poisson":
        # Once rows are shuffled into buffers, an error could no longer say which it was.
        compute(*data.each(_require_counts))
    training, learnt = _Training(model, known, buffer_size), None
    try:
        with progress(model, model.max_iter, "epoch") as (_, report):
            for learnt in training.epochs():  # noqa: B007
                if report:
                    report(1)
    except KeyboardInterrupt:
        if learnt is not None:
            model._keep_model(learnt)
        raise
    model._keep_model(learnt)
    if not training.has_converged:
        warnings.warn(
            f"Maximum iterations ({model.max_iter}) reached and the optimization hasn't "
            "converged yet.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return True


class _Training:
    """The core takes the steps. Schedules and stopping go by whole epochs, so they are here."""

    def __init__(self, model: Any, known: Statistics, buffer_size: int) -> None:
        self._known, self._capacity = known, known.rows_within(buffer_size)
        self._network = network = clone(model).set_params(verbose=False)
        if getattr(model, "class_weight", None) == "balanced":
            network.class_weight = _balanced(known)
        continuing = model.warm_start and model.__sklearn_is_fitted__()
        first = known.take(np.arange(1))
        if not continuing:
            first = first._replace(X=first.X.astype(known.dtype))
        state, _, self._random = network._prepare(
            *first, known.classes, model.model_ if continuing else None
        )
        if not continuing and model.scale:
            state |= known.columns.state(model.scale)
            if not is_classifier(model) and known.target_columns is not None:
                state |= model._scaling_of(known.target_columns)
        self._start = state | {"validation_curves": None, "solver": None, "rate_factor": 1.0}
        ranks = self._validation_ranks()
        self._aside = known.by_block(ranks)
        self._held_out = self._examples(known.take(ranks)) if len(ranks) else None
        self.has_converged = False

    def epochs(self) -> Iterator[State]:
        """The state to keep after each epoch: the latest or, under early stopping, the best."""
        network, state, kept = self._network, self._start, self._start
        losses: list[float] = []
        scores: list[tuple[float, float]] = []
        best, stale = np.inf, 0
        schedule = network.learning_rate if network.solver == "sgd" else "constant"
        while len(losses) < network.max_iter and not self.has_converged:
            state, watched = self._epoch(state)
            losses.append(watched)
            if held_out := self._held_out:
                held_out = held_out._replace(rows=validation.core_rows(held_out.rows))
                scores.append(network.model_.engine().evaluate(held_out, network._quietly))
                watched = scores[-1][0]
            kept = state if watched < best or not scores else kept
            stale, best = stale + 1 if watched > best - network.tol else 0, min(best, watched)
            factor = state["rate_factor"]
            if schedule == "invscaling":
                factor = (state["rows_seen"] + 1.0) ** -network.power_t
            if stale > network.n_iter_no_change:
                slows = (
                    schedule == "adaptive" and network.learning_rate_init * factor > _SLOWEST_RATE
                )
                factor, stale, self.has_converged = factor / (5 if slows else 1), 0, not slows
            state = state | {"rate_factor": factor}
            yield kept | {
                "n_iter": len(losses),
                "rows_seen": state["rows_seen"],
                "loss_curve": [*self._start["loss_curve"], *losses],
                "validation_curves": scores or None,
                "rate_factor": factor,
                "stale_epochs": stale,
            }

    def _epoch(self, state: State) -> tuple[State, float]:
        """The state after one pass, and the mean loss."""
        network, total, count = self._network, 0.0, 0
        for block in self._buffers():
            examples = self._examples(block)
            if not examples.weights.any():
                continue
            settings = network._settings(examples, self._random)._replace(
                epochs=1, patience=np.inf, schedule="constant", early_stopping=False
            )
            network._train(state | {"loss_curve": np.empty(0)}, settings, examples, resuming=True)
            state, rows = network.model_.state(), len(examples.weights)
            total, count = total + network.loss_ * rows, count + rows
        if not count:
            raise ValueError("class_weight leaves no training row with a positive weight.")
        return state, total / count

    def _buffers(self) -> Iterator[Block]:
        """Every training row once."""
        known, data, shuffles = self._known, self._known.data, self._network.shuffle
        size = max(self._capacity // _STRETCHES, 1)
        pieces = []
        for origin, count, aside in zip(data.origins, known.counted, self._aside, strict=True):
            cuts = math.ceil((count - len(aside)) / size)
            pieces += [(origin, aside, n, cuts, (count - len(aside)) / cuts) for n in range(cuts)]
        turns = math.ceil(sum(piece[-1] for piece in pieces) / self._capacity)
        if shuffles:
            # Each run of `turns` pieces is dealt out to the buffers in an order of its own.
            runs = math.ceil(len(pieces) / turns)
            deal = np.concatenate([self._random.permutation(turns) for _ in range(runs)])
        else:
            before = np.cumsum([0, *(piece[-1] for piece in pieces[:-1])])
            deal = before // self._capacity
        for turn in range(turns):
            chosen = [pieces[n] for n in np.flatnonzero(deal[: len(pieces)] == turn)]
            tasks = [
                data.on(origin, partial(_piece, aside=aside, number=number, cuts=cuts))
                for origin, aside, number, cuts, _ in chosen
            ]
            if tasks:
                yield Block.join(compute(*tasks))

    def _examples(self, block: Block) -> Examples:
        rows = validation.matrix(block.X, "X", sparse=True)
        return self._network._examples(self._start, rows, block.y, block.weights, "y")

    def _validation_ranks(self) -> Array:
        if not self._network.early_stopping:
            return np.arange(0)
        count = self._known.count
        size = min(math.ceil(self._network.validation_fraction * count), self._capacity)
        if not 2 <= size < count:
            raise ValueError(
                f"The validation set is too small or too large: {size} of {count} samples. "
                "Change validation_fraction."
            )
        random = np.random.default_rng(self._random.randint(2**31))
        return np.sort(random.choice(count, size, replace=False))


def _piece(block: Block, aside: Array, number: int, cuts: int) -> Block:
    """One of `cuts` parts of the block's training rows."""
    rows = np.delete(np.flatnonzero(block.weights), aside)
    return block.take(np.array_split(rows, cuts)[number])


def _require_counts(block: Block) -> None:
    values = targets.values(block.y, len(block.weights))[0]
    validation.non_negative(values.min(axis=1), "y, under loss='poisson',")


def _balanced(known: Statistics) -> dict[Any, float]:
    if known.classes is None or known.class_weights is None:
        raise ValueError(
            'For multilabel targets, class_weight="balanced" needs all the rows at once: '
            "raise buffer_size, or give sample_weight instead."
        )
    pairs = zip(known.classes.tolist(), known.class_weights.tolist(), strict=True)
    present = {label: weight for label, weight in pairs if weight > 0}
    return {label: known.total_weight / len(present) / weight for label, weight in present.items()}
