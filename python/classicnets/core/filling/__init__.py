"""A table with its missing cells filled, in its own library and with its own types."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from classicnets.core import frames, validation
from classicnets.core.calls import Call
from classicnets.core.filling.patch import Patch
from classicnets.core.filling.tables import Table, table_of
from classicnets.core.inputs import Coded, Inputs
from classicnets.core.recipe import Recipe
from classicnets.core.state import Array
from classicnets.core.surprises import Surprises


def filled(
    X: Any, inputs: Inputs, stand_ins: Array, choose: Callable[[Coded], Array], call: Call
) -> Any:
    """`stand_ins` is a coded matrix, and `choose` picks a row of it for each row of `X`."""
    recipe, table, surprises = inputs.recipe, table_of(X, inputs), Surprises()
    coded = inputs.coded(X if table is None else table.X, call, surprises)
    choices, is_flag = choose(coded), recipe.kinds[recipe.sources] == "flag"
    stand_ins = np.where(is_flag, stand_ins.round(), stand_ins)
    if table is not None:
        return table.patched(
            dict(_patches(table, recipe, coded.rows, stand_ins, choices, surprises))
        )
    whole = coded.rows.copy()
    rows, columns = np.nonzero(np.isnan(whole))
    whole[rows, columns] = stand_ins[choices[rows], columns]
    return whole


def _patches(
    table: Table,
    recipe: Recipe,
    coded: Array,
    stand_ins: Array,
    choices: Array,
    surprises: Surprises,
) -> Iterator[tuple[int, Patch]]:
    given = recipe.kinds if frames.is_records(table.X) else frames.opened(table.X).kinds()
    for at, (kind, first) in enumerate(zip(recipe.kinds.tolist(), recipe.firsts, strict=True)):
        own = slice(first, first + recipe.lengths[at])
        rows = np.flatnonzero(np.isnan(coded[:, own]).any(axis=1))
        if at in surprises.unseen:
            rows = rows[list(map(_is_blank, table.cells(at, rows)))]
        if not len(rows):
            continue
        if kind == "vector":
            cells, which = coded[rows, own], np.arange(len(rows))
            values = np.where(np.isnan(cells), stand_ins[choices[rows], own], cells)
        else:
            used, which = np.unique(choices[rows], return_inverse=True)
            values = stand_ins[used, first]
        if kind == "category":
            values = recipe.categories(first)[values.astype(np.int64)]
        is_huge = bool((np.abs(coded[:, own]) >= 2**53).any())
        order = np.arange(len(coded))
        order[rows] = len(coded) + which
        yield at, Patch(kind, values, order, is_huge).for_column(given[at])


def _is_blank(cell: Any) -> bool:
    return validation.is_missing(cell) or not str(cell).strip()
