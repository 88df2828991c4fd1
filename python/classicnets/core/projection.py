"""A learnt map from a coded row to a few numbers."""

from functools import cached_property
from typing import Annotated, Self

from classicnets import _core
from classicnets.core.state import Array, Record, Shaped


class Projection(Record):
    """A sum over the columns, piecewise linear in each.

    A column has a *slot* for each knot of a number or level of a category, then one for a gap.
    A level or a gap adds its slot's row of the table. A number adds the rows of the knots on either
    side of it, interpolated, and past the outer knots it counts as those.
    """

    # Each column's first slot, then the number of slots.
    starts: Annotated[Array, Shaped("*", dtypes=("uint32",))]
    is_category: Annotated[Array, Shaped("coded columns", dtypes=("bool",))]
    knots: Annotated[Array, Shaped("slots")]
    table: Annotated[Array, Shaped("slots", "dimensions")]

    @classmethod
    def of(cls, lookup: _core.Lookup) -> Self:
        starts, is_category, knots, table = lookup.parts()
        return cls(starts=starts, is_category=is_category, knots=knots, table=table)

    def check(self) -> None:
        # Packing checks that the parts belong together.
        self.lookup  # noqa: B018

    @cached_property
    def lookup(self) -> _core.Lookup:
        return _core.Lookup(self.starts, self.is_category, self.knots, self.table)
