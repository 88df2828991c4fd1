"""A trained network with its table's schema: all that a job needs, without scikit-learn."""

from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from classicnets.core import validation
from classicnets.core.calls import DEFAULT, Call
from classicnets.core.model import Model, Trained
from classicnets.core.state import State
from classicnets.jobs.recipe import Missing
from classicnets.jobs.schema import Schema
from classicnets.tables import names
from classicnets.tables.reading import FrameTable


@dataclass(frozen=True)
class Scorer:
    trained: Trained
    schema: Schema
    missing: str = "error"
    call: Call = DEFAULT

    @classmethod
    def of(cls, trained: Trained, table: State | None) -> Self:
        """From what a model file holds."""
        if table is None:
            schema, model = Schema.around(trained.model)
            return cls(trained._replace(model=model), schema)
        fields = dict(table)
        missing, schema = fields.pop("missing"), Schema(**fields)
        schema.require_fit(trained.model)
        return cls(trained, schema, missing)

    @property
    def model(self) -> Model:
        return self.trained.model

    @property
    def missing_rule(self) -> Missing:
        return missing_rule(type(self.model), self.missing)

    def encode(self, X: Any) -> Any:
        """A frame or an array as the model takes it."""
        recipe = self.schema.recipe
        if validation.column_labels(X) is None:
            if not recipe.is_real:
                return X
            if other := [c.name for c in recipe.columns if c.kind not in ("number", "flag")]:
                raise ValueError(
                    f"X must be a data frame, because {names.listed(other)} hold categories or "
                    "dates."
                )
            rows = validation.matrix(X, "X", fewest_rows=0)
            validation.require_width(rows.shape[1], len(recipe.columns), "TableModel")
            if self.missing_rule != "median" and not self.schema.reading.na:
                return rows
            X = pl.DataFrame(rows, self.schema.names, orient="row")
        table = FrameTable(X)
        positions = self.schema.locate(table)
        self.schema.prepare(table, positions)
        return recipe.encode(table.whole(positions), positions, self.missing_rule)


def missing_rule(model: type[Model], missing: str) -> Missing:
    if missing not in ("error", "median"):
        raise ValueError(f'missing must be "error" or "median", not {missing!r}.')
    if missing == "median":
        return "median"
    return "pass" if model.takes_gaps else "error"
