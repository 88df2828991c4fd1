"""How good a model is on a table, summed block by block."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from classicnets.core.errors import RemediableError
from classicnets.core.inputs import Coded
from classicnets.core.state import Array
from classicnets.jobs import labels
from classicnets.jobs.answers import Answerer
from classicnets.jobs.columns import real_targets
from classicnets.jobs.scorer import Scorer
from classicnets.tables.reading import Block, cells

Report: TypeAlias = dict[str, Any]

# The matrix grows as the square of the count.
MOST_CONFUSED_LABELS = 1000


class Quality:
    needs_targets = True

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._answerer = scorer, Answerer(scorer)
        self._rows = self._without_target = 0

    def add(self, rows: Any, block: Block, targets: Sequence[int]) -> None:
        """Take in the encoded `rows` of `block`, whose right answers are in columns `targets`."""
        if len(block) and (lacking := self._lacks_target(block, targets)).any():
            self._without_target += int(lacking.sum())
            rows = Coded(rows.rows[~lacking]) if isinstance(rows, Coded) else rows[~lacking]
            block = block.take(np.flatnonzero(~lacking))
        if len(block):
            self._rows += len(block)
            self._add(rows, block, targets)

    def report(self) -> Report:
        if not self._rows:
            raise ValueError("There are no rows to evaluate.")
        lacking = {"rows_without_a_target": self._without_target} if self._without_target else {}
        return {"rows": self._rows, **lacking, **self._figures()}

    def _lacks_target(self, block: Block, targets: Sequence[int]) -> Array:
        return np.zeros(len(block), bool)

    def _add(self, rows: Any, block: Block, targets: Sequence[int]) -> None:
        raise NotImplementedError

    def _figures(self) -> Report:
        raise NotImplementedError


def quality_of(scorer: Scorer) -> Quality:
    measures = {"labels": _ClassQuality, "values": _RegressionQuality, None: _OwnQuality}
    return measures[scorer.trained.kind.target](scorer)


class _ClassQuality(Quality):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._pairs: Counter[tuple[str, str]] = Counter()
        classes = scorer.model.labels
        self._known = cells.tidy(
            labels.label_series(np.array([], int) if classes is None else classes)
        )

    def _lacks_target(self, block: Block, targets: Sequence[int]) -> Array:
        return labels.are_missing(block, targets[0], self._known).to_numpy()

    def _add(self, rows: Any, block: Block, targets: Sequence[int]) -> None:
        answers = self._answerer(rows, block)
        if len(targets) != 1 or "prediction" not in answers:
            raise ValueError("Accuracy needs one label a row: one output and one target.")
        given, truth = answers["prediction"], labels.compared(block, targets[0])
        counts = pl.DataFrame({"truth": truth, "given": cells.tidy(given)}).group_by(pl.all()).len()
        self._pairs.update({(true, answer): count for true, answer, count in counts.rows()})

    def _figures(self) -> Report:
        known = self._known.to_list()
        pairs = _respelled(self._pairs, known)
        right = sum(count for (true, answer), count in pairs.items() if true == answer)
        names = list(dict.fromkeys([*known, *sorted({label for pair in pairs for label in pair})]))
        figures: Report = {"accuracy": right / self._rows}
        if len(names) <= MOST_CONFUSED_LABELS:
            matrix = [[pairs[true, answer] for answer in names] for true in names]
            figures |= {"labels": names, "confusion_matrix": matrix}
        return figures


def _respelled(pairs: Counter[tuple[str, str]], known: list[str]) -> Counter[tuple[str, str]]:
    """Programs rewrite 1 as 1.0 and true as TRUE. Such a label counts as the one it stands for."""

    def value(label: str) -> str:
        if label.lower() in ("true", "false"):
            return label.lower()
        return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)

    spelling = {value(label): label for label in known} | {label: label for label in known}
    result: Counter[tuple[str, str]] = Counter()
    for (true, answer), count in pairs.items():
        result[spelling.get(true, spelling.get(value(true), true)), answer] += count
    return result


class _RegressionQuality(Quality):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._squared_error: Any = 0.0
        self._mean: Any = 0.0
        self._scatter: Any = 0.0

    def _lacks_target(self, block: Block, targets: Sequence[int]) -> Array:
        return np.isnan(real_targets(block, targets)).sum(axis=1) > 0

    def _add(self, rows: Any, block: Block, targets: Sequence[int]) -> None:
        truth = real_targets(block, targets)
        given = (
            self._answerer(rows, block).select(pl.selectors.starts_with("prediction")).to_numpy()
        )
        if given.shape != truth.shape:
            raise RemediableError(
                f"The model has {given.shape[1]} outputs, not {truth.shape[1]}.", "target"
            )
        self._squared_error += np.square(truth - given).sum(axis=0)
        # Chan's update, which does not cancel when the targets are far from zero.
        mean, share = truth.mean(axis=0), len(truth) / self._rows
        between = np.square(mean - self._mean) * (self._rows - len(truth)) * share
        self._scatter += np.square(truth - mean).sum(axis=0) + between
        self._mean += (mean - self._mean) * share

    def _figures(self) -> Report:
        # R² is undefined for a constant target.
        varies = (self._scatter > self._rows * np.square(2**-50 * self._mean)).all()
        return {
            "rmse": float(np.sqrt(self._squared_error.mean() / self._rows)),
            "r2": float(1 - (self._squared_error / self._scatter).mean()) if varies else None,
        }


class _OwnQuality(Quality):
    """The figures by which a network without targets measures itself."""

    needs_targets = False

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._counted = 0
        self._sums: defaultdict[str, float] = defaultdict(float)

    def _add(self, rows: Any, block: Block, targets: Sequence[int]) -> None:
        count, means = self._scorer.model.figures(rows, self._scorer.call)
        self._counted += count
        for name, mean in means.items():
            self._sums[name] += count * mean

    def _figures(self) -> Report:
        if not self._counted:
            raise ValueError("There are no values to evaluate: every cell is empty.")
        return {name: total / self._counted for name, total in self._sums.items()}
