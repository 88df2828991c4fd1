"""Fitting a network to a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classicnets.core import registry
from classicnets.core.errors import RemediableError
from classicnets.core.estimator import trained
from classicnets.core.state import Array
from classicnets.jobs import inference, labels, selection
from classicnets.jobs.answers import located
from classicnets.jobs.model import TableModel
from classicnets.jobs.quality import Report, quality_of
from classicnets.jobs.recipe import Column, Recipe
from classicnets.jobs.scorer import Scorer, missing_rule
from classicnets.tables.dtypes import is_text
from classicnets.tables.errors import noted_in, raise_any
from classicnets.tables.reading import Block, Table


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
    without_target: int
    # Classes such as `NA`, each with its number of rows.
    gap_like_labels: dict[str, int]

    @property
    def scorer(self) -> Scorer:
        return Scorer.of(trained(self.model.estimator_), self.model.table_state())


def train(estimator: Any, table: Table, plan: Plan) -> Training:
    """Fit `estimator`, in place, to the rows of `table` that are not held out."""
    kind, targets = registry.of(estimator), table.find_listed(plan.targets)
    if len(targets) > 1 and kind.target != "values":
        raise ValueError("Only a regression can have more than one target.")
    asked, categorical = table.find_listed(plan.columns), table.find_listed(plan.categorical)
    unused = {*targets, *table.find_listed(plan.ignore)}
    positions = [at for at in asked or range(len(table.names)) if at not in unused]
    if not positions:
        raise ValueError(f"{table.source} has no columns left to learn from.")
    block = table.whole([*positions, *targets])
    if not len(block):
        raise ValueError(f"{table.source} has no rows.")
    columns, skipped, errors = _choose(estimator, block, positions, categorical, plan)
    if not columns:
        raise_any(errors)
        reasons = "".join(f" Left out {table.names[at]!r}: {why}." for at, why in skipped.items())
        raise RemediableError(
            f"{table.source} has no columns to learn from.{reasons[:500]}", "columns"
        )

    recipe, positions = Recipe(tuple(columns.values())), list(columns)
    # The model will look its columns up by name, so each name must lead to one.
    table.find([column.name for column in recipe.columns])
    with noted_in(errors):
        values, y = _values(recipe, block, positions, targets if kind.target == "values" else [])
    raise_any(errors)
    has_labels, count = bool(targets) and y is None, len(block)
    if targets:
        lacking = (
            labels.are_missing(block, targets[0]).to_numpy()
            if y is None
            else np.isnan(y).any(axis=1)
        )
        if lacking.all():
            raise ValueError(f"{table.source} has no row with a target.")
        if lacking.any():
            rows = np.flatnonzero(~lacking)
            block, values = block.take(rows), [series[rows] for series in values]
            y = None if y is None else y[rows]
        y = _labels(kind, block, targets[0]) if y is None else y[:, 0] if len(targets) == 1 else y
    seen, unseen = _split(len(block), plan.holdout, y if kind.target == "labels" else None)
    if recipe.is_real:
        found = zip(recipe.columns, values, strict=True)
        recipe = Recipe(tuple(_learned(column, series[seen], table) for column, series in found))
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
        dialect=table.dialect.plain(),
    )
    gap_like = labels.gap_like(block, targets[0]) if has_labels else {}
    training = Training(model, [], None, *examples, count - len(block), gap_like)
    report = None
    if unseen is not None:
        quality = quality_of(training.scorer)
        quality.add(X[unseen], block.take(unseen), targets)
        report = quality.report()
    left_out = [(table.names[at], reason) for at, reason in skipped.items()]
    left_out = [item for item in left_out if item != ("", selection.EMPTY)]
    return replace(training, skipped=left_out, holdout=report)


def _choose(
    estimator: Any, block: Block, positions: list[int], categorical: list[int], plan: Plan
) -> tuple[dict[int, Column], dict[int, str], list[ValueError]]:
    """The columns to learn from, why others are left out, and what is wrong with the rest."""
    are_patterns = registry.of(estimator).reads == "patterns"
    asked = positions if plan.columns else categorical
    skipped = selection.left_out(block, positions, asked, are_patterns=are_patterns)
    positions = [at for at in positions if at not in skipped]
    if are_patterns and positions and (exact := _exact_columns(estimator, block, positions, plan)):
        return dict(zip(positions, exact, strict=True)), skipped, []
    columns: dict[int, Column] = {}
    errors: list[ValueError] = []
    for at in positions:
        with noted_in(errors):
            try:
                columns[at] = inference.infer(block, at, categorical=at in categorical)
            except inference.FreeTextError:
                if plan.columns:
                    raise
                skipped[at] = "it is an identifier or free text"
    if not columns and not errors and (counters := selection.counters(skipped)):
        # With nothing else to learn from, a counter is the x of a curve.
        columns = {at: inference.infer(block, at, categorical=False) for at in counters}
        skipped = {at: why for at, why in skipped.items() if at not in columns}
    return columns, dict(sorted(skipped.items())), errors


def _exact_columns(estimator: Any, block: Block, positions: list[int], plan: Plan) -> list[Column]:
    """Packed integers or one column of text, for a network of patterns. Empty for bits."""
    if estimator.encoding == "packed":
        return inference.packed_columns(block, positions)
    if len(positions) == 1 and is_text(block[positions[0]]):
        if plan.infer_encoding:
            estimator.set_params(encoding=inference.pattern_encoding(block, positions[0]))
        return [Column(block.table.names[positions[0]], "pattern")]
    if estimator.encoding != "bits":
        raise RemediableError(f"encoding={estimator.encoding} takes one column of text.", "columns")
    return []


def _values(
    recipe: Recipe, block: Block, positions: list[int], targets: list[int]
) -> tuple[list[pl.Series], Array | None]:
    """The inputs and any numeric targets, together: either may show the other's decimal mark."""
    if not targets:
        return recipe.values(block, positions), None
    outputs = Recipe(tuple(Column(block.table.names[at], "number") for at in targets))
    values = Recipe(recipe.columns + outputs.columns).values(block, positions + targets)
    y = outputs.matrix(values[len(positions) :], block, targets, "pass")
    return values[: len(positions)], y.astype(np.float64)


def _labels(kind: registry.Kind, block: Block, target: int) -> Array:
    if kind.reads != "patterns":
        labels.refuse_measurements(block, target)
    return labels.training_labels(block, target)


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
        problem = f"Holding out {holdout} of {count:,} rows leaves too few on one side."
        raise RemediableError(problem, "holdout")
    unseen = np.sort(order[((np.arange(wanted) + 0.5) * len(order) / wanted).astype(int)])
    return np.setdiff1d(np.arange(count), unseen), unseen


def _learned(column: Column, values: pl.Series, table: Table) -> Column:
    values = values.filter(values.is_finite())
    if not len(values):
        raise ValueError(f"{table.source}: column {column.name!r} has no values to learn from.")
    fill: Any = values.median() if column.kind not in ("flag", "category") else values.mode().min()
    order = table.dates.orders.get("slashed") if column.kind == "date" else None
    return replace(column, fill=float(fill), day_first=order)
