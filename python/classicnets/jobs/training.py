"""Fitting a network to a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classicnets.core import registry
from classicnets.core.estimator import trained
from classicnets.core.state import Array
from classicnets.jobs import inference, labels
from classicnets.jobs.answers import located
from classicnets.jobs.model import TableModel
from classicnets.jobs.quality import Report, quality_of
from classicnets.jobs.recipe import Column, Recipe, real_targets
from classicnets.jobs.scorer import Scorer, missing_rule
from classicnets.tables import cells
from classicnets.tables.cells import CellError
from classicnets.tables.table import Block, Table


@dataclass(frozen=True)
class Plan:
    """What the user asked for. Each name may be a comma-separated list."""

    targets: Sequence[str] = ()
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: str = "error"
    holdout: float | None = None
    # Whether a Hamming network's encoding is to be seen from the data.
    infer_encoding: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.targets, *self.columns, *self.ignore, *self.categorical]


@dataclass(frozen=True)
class Training:
    model: TableModel
    # Columns that were not used although nobody said so, each with the reason.
    skipped: list[tuple[str, str]]
    holdout: Report | None
    # What the network was fitted on.
    X: Array
    y: Array | None

    @property
    def scorer(self) -> Scorer:
        return Scorer.of(trained(self.model.estimator_), self.model.table_state())


def train(estimator: Any, table: Table, plan: Plan) -> Training:
    """Fit `estimator`, in place, to the rows of `table` that are not held out."""
    kind, targets = registry.of(estimator), table.find_listed(plan.targets)
    if len(targets) > 1 and kind.target != "values":
        raise ValueError("Only a regression can have more than one --target column.")
    asked, categorical = table.find_listed(plan.columns), table.find_listed(plan.categorical)
    unused = {*targets, *table.find_listed(plan.ignore)}
    positions = [at for at in asked or range(len(table.names)) if at not in unused]
    if not positions:
        raise ValueError(f"{table.source} has no columns left to learn from.")
    block = table.whole([*positions, *targets])
    if not len(block):
        raise ValueError(f"{table.source} has no rows.")
    skipped = {
        at: reason
        for at in positions
        if not (asked or at in categorical) and (reason := inference.reason_to_skip(block, at))
    }
    if kind.reads == "patterns" and len(positions) == 1:
        skipped = {at: reason for at, reason in skipped.items() if "empty" in reason}
    positions = [at for at in positions if at not in skipped]
    if not positions:
        raise ValueError(f"{table.source} has no columns to learn from. Name them with --columns.")

    recipe = Recipe(tuple(_columns(estimator, block, positions, categorical, plan)))
    # The model will look its columns up by name, so each name must lead to one.
    table.find([column.name for column in recipe.columns])
    values = _values(recipe, block, positions)
    y = _targets(kind, block, targets)
    seen, unseen = _split(len(block), plan.holdout, y if kind.target == "labels" else None)
    if recipe.is_real:
        found = zip(recipe.columns, values, positions, strict=True)
        recipe = Recipe(tuple(_learned(c, series[seen], table, at) for c, series, at in found))
    X = recipe.matrix(values, block, positions, missing_rule(kind.model_class(), plan.missing))
    examples = X[seen], None if y is None else y[seen]
    with located(replace(block, places=block.places[seen]), recipe.feature_names):
        estimator.fit(*examples)
    model = TableModel.assemble(
        estimator,
        recipe.columns,
        targets=[table.names[at] for at in targets],
        layout=table.names,
        has_names=table.has_names,
        missing=plan.missing,
    )
    training = Training(model, [], None, *examples)
    report = None
    if unseen is not None:
        quality = quality_of(training.scorer)
        quality.add(X[unseen], block.take(unseen), targets)
        report = quality.report()
    left_out = [(table.names[at], reason) for at, reason in skipped.items()]
    left_out = [item for item in left_out if item != ("", "it is empty")]
    return replace(training, skipped=left_out, holdout=report)


def _columns(
    estimator: Any, block: Block, positions: list[int], categorical: list[int], plan: Plan
) -> list[Column]:
    if registry.of(estimator).reads == "patterns":
        if estimator.encoding == "packed":
            return inference.packed_columns(block, positions)
        if len(positions) == 1 and cells.is_text(block[positions[0]]):
            if plan.infer_encoding:
                estimator.set_params(encoding=inference.pattern_encoding(block, positions[0]))
            return [Column(block.table.names[positions[0]], "pattern")]
        if estimator.encoding != "bits":
            raise ValueError(
                f"encoding={estimator.encoding} takes one column of text. Name it with --columns."
            )
    return [inference.infer(block, at, categorical=at in categorical) for at in positions]


def _values(recipe: Recipe, block: Block, positions: list[int]) -> list[pl.Series]:
    try:
        return recipe.values(block, positions)
    except CellError as error:
        if not str(error).endswith("is not a number."):
            raise
        raise ValueError(
            f"{error} Correct it, or give the word to --na if it means an empty cell, or the "
            "column to --categorical if it holds categories."
        ) from None


def _targets(kind: registry.Kind, block: Block, targets: list[int]) -> Array | None:
    if not targets:
        return None
    if kind.target == "values":
        y = real_targets(block, targets)
        return y[:, 0] if len(targets) == 1 else y
    if kind.reads != "patterns":
        labels.refuse_measurements(block, targets[0])
    return labels.training_labels(block, targets[0])


def _split(count: int, holdout: float | None, y: Array | None) -> tuple[Any, Array | None]:
    """The rows to train on and those to hold out: the same share of each class, on every run."""
    if holdout is None:
        return slice(None), None
    order = np.random.default_rng(0).permutation(count)
    wanted = round(count * holdout)
    if y is not None:
        order = order[np.argsort(y[order], kind="stable")]
        # Each class keeps a row to be learned from.
        order = np.delete(order, np.unique(y[order], return_index=True)[1])
    if not 0 < wanted <= min(len(order), count - 1):
        raise ValueError(f"--holdout {holdout} of {count:,} rows leaves too few on one side.")
    unseen = np.sort(order[((np.arange(wanted) + 0.5) * len(order) / wanted).astype(int)])
    return np.setdiff1d(np.arange(count), unseen), unseen


def _learned(column: Column, values: pl.Series, table: Table, position: int) -> Column:
    values = values.filter(values.is_finite())
    if not len(values):
        raise ValueError(f"{table.source}: column {column.name!r} has no values to learn from.")
    fill: Any = values.median() if column.kind in ("number", "date") else values.mode().min()
    order = table.dates(position).day_first if column.kind == "date" else None
    return replace(column, fill=float(fill), day_first=order)
