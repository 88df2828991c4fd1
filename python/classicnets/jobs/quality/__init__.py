"""How good a model is on a table, summed block by block."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from classicnets.core.errors import RemediableError
from classicnets.core.inputs import Coded
from classicnets.core.model import Outputs
from classicnets.core.state import Array
from classicnets.jobs import labels
from classicnets.jobs.answers import Answerer
from classicnets.jobs.columns import real_targets
from classicnets.jobs.quality.classes import ClassAnswers, ClassMeasures
from classicnets.jobs.quality.values import ValueAnswers, ValueMeasures
from classicnets.jobs.quality.verdicts import COVERAGE, Report, figure_name
from classicnets.jobs.scorer import Scorer
from classicnets.tables.reading import Block, block_rows, cells

__all__ = ["Quality", "Report", "Trial", "figure_name", "quality_of"]


class Trial(NamedTuple):
    """The quality on rows that the network which answered them did not train on."""

    # Which rows those are, in words.
    rows: str
    measures: Any
    report: Report


class Quality:
    needs_targets = True
    # Takes in `answers`, and has the figures.
    measures: Any

    def __init__(self, scorer: Scorer, asked: Mapping[str, Any]) -> None:
        self._scorer, self._without_target = scorer, 0
        # It asks the network for all that the figures need.
        self.answerer = Answerer(scorer, asked, unframed=["proba"])

    def add(self, rows: Any, block: Block, targets: Sequence[int], outputs: Outputs | None) -> None:
        """Take in the encoded `rows` of `block`, whose right answers are in columns `targets`."""
        for answers in self.answers(rows, block, targets, outputs):
            self.measures.take(answers)

    def answers(
        self, rows: Any, block: Block, targets: Sequence[int], outputs: Outputs | None = None
    ) -> Iterator[Any]:
        """Those for the rows that have a target, a part at a time.

        `outputs` are the answerer's for all the rows, if it has been asked already.
        """
        if len(block) and (lacking := self._lacks_target(block, targets)).any():
            self._without_target += int(lacking.sum())
            rows, block = _taken(rows, ~lacking), block.take(np.flatnonzero(~lacking))
            outputs = outputs and _cut(outputs, ~lacking)
        size = 4 * block_rows(self.answerer.width)
        for start in range(0, len(block), size):
            part = slice(start, start + size)
            own = outputs and _cut(outputs, part)
            yield self._answers(_taken(rows, part), block.take(part), targets, own)

    def report(self) -> Report:
        if not self.measures.rows:
            raise ValueError("There are no rows to evaluate.")
        lacking = {"rows_without_a_target": self._without_target} if self._without_target else {}
        return {"rows": self.measures.rows, **lacking, **self.measures.report()}

    def _lacks_target(self, block: Block, targets: Sequence[int]) -> Array:
        return np.zeros(len(block), bool)

    def _answers(
        self, rows: Any, block: Block, targets: Sequence[int], outputs: Outputs | None
    ) -> Any:
        raise NotImplementedError


def quality_of(scorer: Scorer, asked: Mapping[str, Any] = {}) -> Quality:
    """`asked` has the output options that change a model's answers."""
    measures = {"labels": _ClassQuality, "values": _RegressionQuality, None: _OwnQuality}
    return measures[scorer.trained.kind.target](scorer, asked)


def _taken(rows: Any, which: Array | slice) -> Any:
    return Coded(rows.rows[which], rows.fields) if isinstance(rows, Coded) else rows[which]


def _cut(outputs: Outputs, which: Array | slice) -> Outputs:
    return {name: each._replace(values=each.values[which]) for name, each in outputs.items()}


class _ClassQuality(Quality):
    def __init__(self, scorer: Scorer, asked: Mapping[str, Any]) -> None:
        self._has_proba = "predict_proba" in scorer.model.row_methods
        super().__init__(scorer, {**asked, "proba": True} if self._has_proba else asked)
        classes = scorer.model.labels
        self._known = cells.tidy(
            labels.label_series(np.array([], int) if classes is None else classes)
        )
        self._labels = known = self._known.to_list()
        self._codes = {_value(label): code for code, label in enumerate(known)}
        self._codes |= {label: code for code, label in enumerate(known)}
        self.measures = ClassMeasures(known)

    def _lacks_target(self, block: Block, targets: Sequence[int]) -> Array:
        return labels.are_missing(block, targets[0], self._known).to_numpy()

    def _answers(
        self, rows: Any, block: Block, targets: Sequence[int], outputs: Outputs | None
    ) -> ClassAnswers:
        outputs = outputs or self.answerer.outputs(rows, block)
        if len(targets) != 1 or outputs["prediction"].meaning == "per class":
            raise ValueError("Accuracy needs one label a row: one output and one target.")
        answers = pl.Series(outputs["prediction"].values, dtype=pl.Int64)
        answers = answers.set(answers < 0, None)
        # A network without labels answers with an index.
        given = self._known.gather(answers) if self._labels else cells.tidy(answers)
        written = labels.compared(block, targets[0])
        distinct = written.unique()
        found = [self._codes.get(text, self._codes.get(_value(text), -1)) for text in distinct]
        codes = written.replace_strict(distinct, found, return_dtype=pl.Int64)
        truth = self._known.gather(codes.set(codes < 0, None)).zip_with(codes >= 0, written)
        probabilities = outputs["proba"].values if self._has_proba else None
        return ClassAnswers(truth, given, self._labels, codes.to_numpy(), probabilities, block)


def _value(label: str) -> str:
    """Programs rewrite 1 as 1.0 and true as TRUE. Such a label counts as the one it stands for."""
    if label.lower() in ("true", "false"):
        return label.lower()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", label)


class _RegressionQuality(Quality):
    def __init__(self, scorer: Scorer, asked: Mapping[str, Any]) -> None:
        self._is_bounded = scorer.model.most_coverage >= COVERAGE
        super().__init__(scorer, {**asked, "interval": COVERAGE} if self._is_bounded else asked)
        self.measures = ValueMeasures()

    def _lacks_target(self, block: Block, targets: Sequence[int]) -> Array:
        return np.isnan(real_targets(block, targets)).sum(axis=1) > 0

    def _answers(
        self, rows: Any, block: Block, targets: Sequence[int], outputs: Outputs | None
    ) -> ValueAnswers:
        truth, is_bounded = real_targets(block, targets), self._is_bounded
        outputs = outputs or self.answerer.outputs(rows, block)
        given, *ends = (
            outputs[name].values.reshape(len(truth), -1)
            for name in ["prediction", *["low", "high"] * is_bounded]
        )
        if given.shape != truth.shape:
            raise RemediableError(
                f"The model has {given.shape[1]} outputs, not {truth.shape[1]}.", "target"
            )
        names = [block.table.names[at] for at in targets]
        return ValueAnswers(truth, given, names, (ends[0], ends[1]) if ends else None, block)


class _OwnMeasures:
    """The figures by which a network without targets measures itself."""

    def __init__(self) -> None:
        self.rows = self._counted = 0
        self._sums: defaultdict[str, float] = defaultdict(float)

    def take(self, answers: tuple[int, int, dict[str, float]]) -> None:
        rows, counted, means = answers
        self.rows += rows
        self._counted += counted
        for name, mean in means.items():
            self._sums[name] += counted * mean

    def report(self) -> Report:
        if not self._counted:
            raise ValueError("There are no values to evaluate: every cell is empty.")
        means = {name: total / self._counted for name, total in self._sums.items()}
        return {"rows": self.rows, **means}


class _OwnQuality(Quality):
    needs_targets = False

    def __init__(self, scorer: Scorer, asked: Mapping[str, Any]) -> None:
        super().__init__(scorer, asked)
        self.measures = _OwnMeasures()

    def _answers(
        self, rows: Any, block: Block, targets: Sequence[int], outputs: Outputs | None
    ) -> Any:
        return len(block), *self._scorer.model.figures(rows, self._scorer.call)
