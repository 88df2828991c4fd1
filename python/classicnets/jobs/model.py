"""A network together with the recipe for its columns."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import is_regressor
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from classicnets.core import validation
from classicnets.core.estimator import Network
from classicnets.core.state import Array, Field, Plain, Several, State
from classicnets.jobs.recipe import Column, ColumnField, Missing, Recipe
from classicnets.tables import names
from classicnets.tables.table import FrameTable, Table

_TEXTS = Several(each=Plain(types=(str,)))


@dataclass(frozen=True)
class _Inner(Field):
    """A fitted network that takes plain arrays."""

    def check(self, value: Any, sizes: dict[str, int]) -> Network:
        is_network = isinstance(value, Network) and not isinstance(value, TableModel)
        if not is_network or not value.__sklearn_is_fitted__():
            raise ValueError("must be a fitted classicnets network")
        return value


def _offered(method: str) -> Callable[[Any], Any]:
    return available_if(lambda self: hasattr(self.estimator_, method))


class TableModel(Network):
    """A fitted network with the recipe that turns a table's columns into its input.

    `classicnets fit` writes one, and `classicnets.load` reads it. It scores Polars and pandas
    frames and Arrow tables by the command line's rules: columns go by name, and extra ones are
    ignored. If all its columns are numeric, it also scores arrays that hold them in order.

    Parameters
    ----------
    missing : "error" or "median"
        "median" fills an empty cell from the training rows. Otherwise it is an error, or for a
        map a missing value.

    Attributes
    ----------
    estimator_ : the network, which takes what `encode` gives.
    columns_ : a dict for each column: its `name`, its `kind`, and what training found in it.
    targets_ : the names of the columns that it predicts.
    """

    _fields = {
        "estimator_": _Inner(),
        "columns_": Several(each=ColumnField()),
        "targets_": _TEXTS,
        # Every column of the training table, for files that are laid out alike but lack a header.
        "_layout": _TEXTS,
        "_has_names": Plain(types=(bool,)),
    }

    estimator_: Any
    columns_: tuple[dict[str, Any], ...]
    targets_: tuple[str, ...]
    _layout: tuple[str, ...]
    _has_names: bool
    _engine: Recipe

    def __init__(self, missing: str = "error") -> None:
        self.missing = missing

    @classmethod
    def assemble(
        cls,
        estimator: Network,
        columns: Sequence[Column],
        *,
        targets: Sequence[str] = (),
        layout: Sequence[str] = (),
        has_names: bool = True,
        missing: str = "error",
    ) -> Self:
        model = cls(missing)
        model._adopt(
            {
                "estimator_": estimator,
                "columns_": [column.plain() for column in columns],
                "targets_": targets,
                "_layout": layout,
                "_has_names": has_names,
            }
        )
        return model

    @classmethod
    def around(cls, estimator: Network) -> "TableModel":
        """A table model for a network that was fitted in Python, on a frame or on an array."""
        if isinstance(estimator, TableModel):
            return estimator
        state = estimator._state()
        given = state.pop("feature_names_in_", state.pop("_column_labels", None))
        if given is not None:
            estimator = copy.copy(estimator)
            estimator._adopt(state)
        kind, count = _input_form(estimator)
        found = names.numbered(count) if given is None else given.tolist()
        columns = [Column(name, kind) for name in found]
        return cls.assemble(estimator, columns, has_names=given is not None)

    def _pack(self, state: State) -> Recipe:
        recipe = Recipe(tuple(Column(**column) for column in state["columns_"]))
        given, taken = len(recipe.feature_names), state["estimator_"].n_features_in_
        if recipe.is_real and given != taken:
            raise ValueError(f"columns_ make {given} features, but estimator_ takes {taken}")
        return recipe

    @property
    def recipe(self) -> Recipe:
        self._require_fitted()
        return self._engine

    @property
    def feature_names_in_(self) -> Array:
        return np.array([column.name for column in self.recipe.columns], dtype=object)

    @property
    def n_features_in_(self) -> int:  # type: ignore[override]
        return len(self.recipe.columns)

    @property
    def classes_(self) -> Array:
        return self.estimator_.classes_

    @property
    def encoded_names_(self) -> list[str]:
        """The names of the network's features, with `column=category` for each category."""
        return self.recipe.feature_names

    @property
    def missing_rule(self) -> Missing:
        return missing_rule(self.estimator_, self.missing)

    def encode(self, X: Any) -> Any:
        """The rows as `estimator_` takes them."""
        recipe = self.recipe
        if validation.column_labels(X) is None:
            if not recipe.is_real:
                return X
            if other := [c.name for c in recipe.columns if c.kind not in ("number", "flag")]:
                raise ValueError(
                    f"X must be a data frame, because {names.listed(other)} hold categories or "
                    "dates."
                )
            rows = validation.matrix(X, "X", fewest_rows=0)
            self._check_width(rows.shape[1])
            if self.missing_rule != "median":
                return rows
            X = pl.DataFrame(rows, self.feature_names_in_.tolist(), orient="row")
        table = FrameTable(X)
        positions = self.locate(table)
        return recipe.encode(table.whole(positions), positions, self.missing_rule)

    def predict(self, X: Any, **options: Any) -> Any:
        """The network's answer for each row."""
        rows = self.encode(X)
        return self.estimator_.predict(rows, **options)

    @_offered("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        return self.estimator_.predict_proba(self.encode(X))

    @_offered("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Array:
        return self.estimator_.predict_log_proba(self.encode(X))

    @_offered("score_samples")
    def score_samples(self, X: Any) -> Array:
        return self.estimator_.score_samples(self.encode(X))

    @_offered("transform")
    def transform(self, X: Any) -> Array:
        return self.estimator_.transform(self.encode(X))

    @_offered("score")
    def score(self, X: Any, y: Any = None, **options: Any) -> float:
        return self.estimator_.score(self.encode(X), y, **options)

    def known_names(self) -> list[str]:
        """The names by which to recognise a table's header."""
        return [*self.feature_names_in_, *self.targets_] if self._has_names else []

    def locate(self, table: Table, aside: Collection[int] = ()) -> list[int]:
        """Where the model's columns are in `table`.

        They go by position only if the model or the table has no names. The table is then either
        laid out as in training, or has just the model's columns besides those set `aside`.
        """
        wanted = self.feature_names_in_.tolist()
        if table.has_names and self._has_names:
            return table.find(wanted)
        aside = {*aside, *table.annotations}
        rest = [at for at, name in enumerate(table.names) if at not in aside and name]
        readings = [rest] if len(rest) == len(wanted) else []
        if self._is_laid_out_alike(table):
            readings.append(names.find(wanted, self._layout, table.source))
        if readings and readings[0] == readings[-1]:
            return readings[0]
        lacking = "The model" if table.has_names else table.source
        raise ValueError(
            f"{lacking} has no column names, and it is unclear which of "
            f"{names.listed(table.names)} are the model's {len(wanted)} columns. "
            "List them in order with --columns."
        )

    def locate_targets(self, table: Table) -> list[int]:
        if self.targets_ and table.has_names and self._has_names:
            return table.find(self.targets_)
        if self.targets_ and self._is_laid_out_alike(table):
            return names.find(self.targets_, self._layout, table.source)
        raise ValueError(
            f"Name the column of {table.source} with the right answers: --target COLUMN."
        )

    def _is_laid_out_alike(self, table: Table) -> bool:
        return sum(map(bool, table.names)) == sum(map(bool, self._layout)) and (
            list(map(bool, table.names[: len(self._layout)])) == list(map(bool, self._layout))
        )

    def __sklearn_tags__(self) -> Any:
        return (
            get_tags(self.estimator_) if "estimator_" in vars(self) else super().__sklearn_tags__()
        )


def missing_rule(estimator: Any, missing: str) -> Missing:
    if missing not in ("error", "median"):
        raise ValueError(f'missing must be "error" or "median", not {missing!r}.')
    if missing == "median":
        return "median"
    return "pass" if get_tags(estimator).input_tags.allow_nan else "error"


def is_hamming(estimator: Any) -> bool:
    return hasattr(estimator, "answers")


def is_map(estimator: Any) -> bool:
    return hasattr(estimator, "winners")


def predicts_labels(estimator: Any) -> bool:
    return not is_regressor(estimator) and getattr(estimator, "classes_", None) is not None


def _input_form(estimator: Any) -> tuple[str, int]:
    """The kind and number of the columns that a network takes."""
    count = estimator.n_features_in_
    if not is_hamming(estimator) or (estimator.encoding_, estimator.width_) == ("bits", count):
        return "number", count
    if estimator.encoding_ == "packed":
        return "byte" if estimator.width_ == 8 * count else "word", count
    return "pattern", 1
