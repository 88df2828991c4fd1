"""What a model knows of its table: its columns, its targets, and how to find them in a file."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

from classicnets.core.errors import RemediableError
from classicnets.core.model import Model
from classicnets.core.state import Field, Flag, Plain, Record, Several
from classicnets.jobs.recipe import Column, ColumnField, Recipe
from classicnets.tables import names
from classicnets.tables.reading import Dialect, Table


class _DialectField(Field):
    """A `Dialect` in its plain form."""

    def owned(self, value: Any) -> dict[str, Any]:
        try:
            return Dialect(**value).plain()
        except TypeError:
            raise ValueError(f"must describe a dialect, not be {value!r}") from None


class Schema(Record):
    columns: Annotated[tuple[dict[str, Any], ...], Several(ColumnField())]
    targets: Annotated[tuple[str, ...], Several(Plain(str))] = ()
    # Every column of the training table, for files that are laid out alike but lack a header.
    layout: Annotated[tuple[str, ...], Several(Plain(str))] = ()
    has_names: Flag = True
    dialect: Annotated[dict[str, Any] | None, _DialectField()] = None

    @classmethod
    def around(cls, model: Model) -> tuple[Self, Model]:
        """For a model that was fitted in Python: its schema, and the model without its names."""
        given = model.column_labels if model.feature_names is None else model.feature_names
        kind, count = model.input_form
        found = names.numbered(count) if given is None else given.tolist()
        columns = tuple(Column(name, kind).plain() for name in found)
        bare = model if given is None else model.replace(feature_names=None, column_labels=None)
        return cls(columns=columns, has_names=given is not None), bare

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(tuple(Column(**column) for column in self.columns))

    @cached_property
    def reading(self) -> Dialect:
        """How the training file was written. Without a `dialect`, its date columns tell a part."""
        orders = (column["day_first"] for column in self.columns if "day_first" in column)
        return Dialect(**{"day_first": next(orders, None), **(self.dialect or {})})

    def prepare(self, table: Table, inputs: Sequence[int], targets: Sequence[int] = ()) -> None:
        """Have `table`, with the model's columns at these positions, read as in training."""
        positions = [
            *zip(self.names, inputs, strict=True),
            *zip(self.targets, targets, strict=False),
        ]
        table.follow(self.reading, dict(positions))

    @property
    def names(self) -> list[str]:
        return [column["name"] for column in self.columns]

    def require_fit(self, model: Model) -> None:
        given, taken = len(self.recipe.feature_names), model.n_features
        if self.recipe.is_real and given != taken:
            raise ValueError(f"columns_ make {given} features, but estimator_ takes {taken}")

    def known_names(self) -> list[str]:
        """The names by which to recognise a table's header."""
        return [*self.names, *self.targets] if self.has_names else []

    def locate(self, table: Table, aside: Collection[int] = ()) -> list[int]:
        """Where the model's columns are in `table`.

        They go by position only if the model or the table has no names. The table is then either
        laid out as in training, or has just the model's columns besides those set `aside`.
        """
        wanted = self.names
        if table.has_names and self.has_names:
            return table.find(wanted)
        aside = {*aside, *table.annotations}
        rest = [at for at, name in enumerate(table.names) if at not in aside and name]
        readings = [rest] if len(rest) == len(wanted) else []
        if self._is_laid_out_alike(table):
            readings.append(names.find(wanted, self.layout, table.source))
        if readings and readings[0] == readings[-1]:
            return readings[0]
        lacking = "The model" if table.has_names else table.source
        raise RemediableError(
            f"{lacking} has no column names, and it is unclear which of "
            f"{names.listed(table.names)} are the model's {len(wanted)} columns.",
            "columns_in_order",
        )

    def locate_targets(self, table: Table) -> list[int]:
        if self.targets and table.has_names and self.has_names:
            return table.find(self.targets)
        if self.targets and self._is_laid_out_alike(table):
            return names.find(self.targets, self.layout, table.source)
        raise RemediableError(f"It is unclear which column of {table.source} to expect.", "target")

    def _is_laid_out_alike(self, table: Table) -> bool:
        return sum(map(bool, table.names)) == sum(map(bool, self.layout)) and (
            list(map(bool, table.names[: len(self.layout)])) == list(map(bool, self.layout))
        )
