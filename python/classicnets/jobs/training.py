"""Fitting a network to a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from classicnets.core import frames, profile, registry, validation
from classicnets.core.calls import DEFAULT
from classicnets.core.errors import RemediableError
from classicnets.core.estimator import trained
from classicnets.core.recipe import Recipe
from classicnets.core.state import Array, State
from classicnets.core.surprises import Surprises
from classicnets.jobs import columns, gaps, inference, labels, selection
from classicnets.jobs.descriptions import PATTERN_KINDS
from classicnets.jobs.model import TableModel
from classicnets.jobs.quality import Report, quality_of
from classicnets.jobs.schema import Schema
from classicnets.jobs.scorer import Scorer, located
from classicnets.tables.dtypes import is_text
from classicnets.tables.errors import noted_in, raise_any
from classicnets.tables.reading import Block, Table
from classicnets.tables.reading.table import keys


@dataclass(frozen=True)
class Plan:
    """What the user asked for. Each name may be a comma-separated list."""

    targets: Sequence[str] = ()
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    missing: str = "pass"
    holdout: float | None = None
    # Whether a Hamming network's encoding is to be seen from the data.
    infer_encoding: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.targets, *self.columns, *self.ignore, *self.categorical]


@dataclass(frozen=True)
class Examples:
    """Rows to learn from. Of the file's own cells, `block` keeps only the targets."""

    # The typed columns, under their names, with their positions in the table and their kinds.
    frame: pl.DataFrame
    positions: list[int]
    kinds: list[str]
    y: Array | None
    block: Block

    def take(self, rows: Array) -> "Examples":
        y = None if self.y is None else self.y[rows]
        return replace(self, frame=self.frame[rows], y=y, block=self.block.take(rows))

    def input_of(self, scorer: Scorer) -> Any:
        """Gaps have been dealt with, and a held-out row may well have a category of its own."""
        scorer = replace(scorer, missing="pass") if scorer.missing == "error" else scorer
        return scorer.rows_of(self.frame.get_columns(), self.block, self.positions, Surprises())


@dataclass(frozen=True)
class Training:
    model: TableModel
    scorer: Scorer
    # What the network was fitted on.
    examples: Examples
    # Columns that were not used although nobody said so, each with the reason.
    skipped: list[tuple[str, str]]
    holdout: Report | None
    without_target: int
    # Classes such as `NA`, each with its number of rows.
    gap_like_labels: dict[str, int]


def train(estimator: Any, table: Table, plan: Plan) -> Training:
    """Fit `estimator`, in place, to the rows of `table` that are not held out."""
    kind, targets = registry.of(estimator), table.find_listed(plan.targets)
    if len(targets) > 1 and kind.target != "values":
        raise ValueError("Only a regression can have more than one target.")
    examples, skipped = _read(estimator, table, targets, plan)
    count = len(examples.block)
    examples = _with_targets(kind, examples, targets) if targets else examples
    has_labels = bool(targets) and kind.target == "labels"
    gap_like = labels.gap_like(examples.block, targets[0]) if has_labels else {}
    without_target = count - len(examples.block)

    table_state: State = {
        "names": tuple(examples.frame.columns),
        "targets": [table.names[at] for at in targets],
        "layout": table.names,
        "has_names": table.has_names,
        "dialect": table.dialect.plain(),
    }
    if examples.kinds[0] in PATTERN_KINDS:
        table_state["pattern_kind"] = examples.kinds[0]
    elif plan.missing == "error" or (plan.missing == "pass" and kind.reads == "patterns"):
        remedy = "median" if kind.reads == "patterns" else "missing"
        gaps.refuse(examples.frame, examples.block, remedy)
    everything, held_out = examples, None
    if plan.holdout is not None:
        seen, unseen = _split(len(examples.block), plan.holdout, examples.y if has_labels else None)
        examples, held_out = examples.take(seen), examples.take(unseen)
    if plan.missing == "median" and "pattern_kind" not in table_state:
        examples = replace(examples, frame=gaps.filled(examples.frame, examples.block))
    if kind.reads == "patterns":
        table_state |= _fit_patterns(estimator, examples, everything)
    else:
        with located(examples.block, examples.frame.columns):
            estimator.fit(examples.frame, examples.y)

    scorer = Scorer(
        trained(estimator), Schema(**table_state), plan.missing, (estimator.n_jobs, None)
    )
    report = None
    if held_out is not None:
        quality = quality_of(scorer)
        quality.add(held_out.input_of(scorer), held_out.block, targets)
        report = quality.report()
    model = TableModel.restored(estimator, table_state | {"missing": plan.missing})
    left_out = [(table.names[at], reason) for at, reason in skipped.items()]
    left_out = [item for item in left_out if item != ("", selection.EMPTY)]
    return Training(model, scorer, examples, left_out, report, without_target, gap_like)


def _read(
    estimator: Any, table: Table, targets: list[int], plan: Plan
) -> tuple[Examples, dict[int, str]]:
    """Every row, with any numeric targets, and why some columns are left out."""
    asked, categorical = table.find_listed(plan.columns), table.find_listed(plan.categorical)
    unused = {*targets, *table.find_listed(plan.ignore)}
    positions = [at for at in asked or table.every_column() if at not in unused]
    if not positions:
        raise ValueError(f"{table.source} has no columns left to learn from.")
    block = table.whole([*positions, *targets])
    if not len(block):
        raise ValueError(f"{table.source} has no rows.")
    chosen, skipped, errors = _choose(estimator, block, positions, categorical, plan)
    if not chosen:
        raise_any(errors)
        reasons = "".join(f" Left out {table.names[at]!r}: {why}." for at, why in skipped.items())
        raise RemediableError(
            f"{table.source} has no columns to learn from.{reasons[:500]}", "columns"
        )
    positions, kinds = list(chosen), list(chosen.values())
    names = [table.names[at] for at in positions]
    # The model will look its columns up by name, so each name must lead to one.
    table.find(names)
    # Together, since either may show the other's decimal mark.
    outputs = targets if registry.of(estimator).target == "values" else []
    with noted_in(errors):
        typed = columns.typed(block, positions + outputs, kinds + ["number"] * len(outputs))
    raise_any(errors)
    y = columns.as_targets(typed[len(kinds) :], block, outputs) if outputs else None
    # Whatever is a category by now is to be one, in any part of the rows.
    frame = columns.framed(
        [
            column.cast(pl.String).cast(pl.Categorical) if kind == "category" else column
            for column, kind in zip(typed, kinds, strict=False)
        ]
    )
    frame.columns = names
    kept = keys(targets or positions[:1])
    exact = None if block.exact is None else block.exact[kept]
    block = replace(block, frame=block.frame[kept], exact=exact)
    return Examples(frame, positions, kinds, y, block), skipped


def _with_targets(kind: registry.Kind, examples: Examples, targets: list[int]) -> Examples:
    """The rows that have a target, with `y` as the estimator takes it."""
    if examples.y is None:
        lacking = labels.are_missing(examples.block, targets[0]).to_numpy()
    else:
        lacking = np.isnan(examples.y).sum(axis=1) > 0
    if lacking.all():
        raise ValueError(f"{examples.block.table.source} has no row with a target.")
    if lacking.any():
        examples = examples.take(np.flatnonzero(~lacking))
    if examples.y is None:
        return replace(examples, y=_labels(kind, examples.block, targets[0]))
    return replace(examples, y=examples.y[:, 0]) if len(targets) == 1 else examples


def _fit_patterns(estimator: Any, examples: Examples, everything: Examples) -> State:
    """A network of patterns takes no frame. Gives the recipe that makes its bits, if one does."""
    frame, block, kind = examples.frame, examples.block, examples.kinds[0]
    if kind in PATTERN_KINDS:
        rows = columns.patterns(kind, frame.get_columns(), block, examples.positions)
        with located(block, frame.columns):
            estimator.fit(rows, examples.y)
        return {}
    # Held-out rows too, since a category that it does not know has no bits.
    recipe = _bit_recipe(everything)
    coded = recipe.coded(next(frames.opened(frame).blocks(frames.EVERY_ROW)), Surprises(), DEFAULT)
    with located(block, frame.columns):
        rows = recipe.features(coded, DEFAULT)
    with located(block, recipe.feature_names(frame.columns)):
        estimator.fit(rows, examples.y)
    return {"recipe": recipe}


def _bit_recipe(examples: Examples) -> Recipe:
    """It leaves numbers as they are, for `binarize` to compare."""
    with located(examples.block, examples.frame.columns):
        coded, found = profile.read(frames.opened(examples.frame), DEFAULT)
        validation.require_finite(coded, "X", allow_nan=True)
    options: dict[str, Any] = {"robust": False, "passes_gaps": True, "marks": None}
    recipe = profile.learn(coded, found, np.ones(len(coded)), DEFAULT, **options)
    return recipe.replace(origins=np.zeros_like(recipe.origins), is_single=False)


def _choose(
    estimator: Any, block: Block, positions: list[int], categorical: list[int], plan: Plan
) -> tuple[dict[int, str], dict[int, str], list[ValueError]]:
    """The kinds of the columns to learn from, why others are left out, and the rest's faults."""
    are_patterns = registry.of(estimator).reads == "patterns"
    asked = positions if plan.columns else categorical
    skipped = selection.left_out(block, positions, asked, are_patterns=are_patterns)
    positions = [at for at in positions if at not in skipped]
    if are_patterns and positions and (kind := _pattern_kind(estimator, block, positions, plan)):
        return dict.fromkeys(positions, kind), skipped, []
    kinds: dict[int, str] = {}
    errors: list[ValueError] = []
    for at in positions:
        with noted_in(errors):
            try:
                kinds[at] = "category" if at in categorical else inference.kind_of(block, at)
            except inference.FreeTextError:
                if plan.columns:
                    raise
                skipped[at] = "it is an identifier or free text"
    if not kinds and not errors and (counters := selection.counters(skipped)):
        # With nothing else to learn from, a counter is the x of a curve.
        kinds = dict.fromkeys(counters, "number")
        skipped = {at: why for at, why in skipped.items() if at not in kinds}
    return kinds, dict(sorted(skipped.items())), errors


def _pattern_kind(estimator: Any, block: Block, positions: list[int], plan: Plan) -> str | None:
    """That of packed integers or of one column of text. None for bits."""
    if estimator.encoding == "packed":
        return inference.packed_kind(block, positions)
    if len(positions) == 1 and is_text(block[positions[0]]):
        if plan.infer_encoding:
            estimator.set_params(encoding=inference.pattern_encoding(block, positions[0]))
        return "pattern"
    if estimator.encoding != "bits":
        raise RemediableError(f"encoding={estimator.encoding} takes one column of text.", "columns")
    return None


def _labels(kind: registry.Kind, block: Block, target: int) -> Array:
    if kind.reads != "patterns":
        labels.refuse_measurements(block, target)
    return labels.training_labels(block, target)


def _split(count: int, holdout: float, y: Array | None) -> tuple[Array, Array]:
    """The rows to train on and those to hold out: the same share of each class, on every run."""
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
