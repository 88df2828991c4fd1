"""A classifier's regions in the plane of two features."""

import warnings
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy import ndimage
from sklearn.base import is_regressor

from classicnets.core import targets, validation
from classicnets.core.inputs import Coded
from classicnets.core.model import Wrapper
from classicnets.core.state import Array
from classicnets.toolkits.drawing import inputs, style
from classicnets.toolkits.drawing.quantities import Quantity, as_number, scattered

_PIXELS = 400


def decision_regions(
    model: Any, X: Any, y: Any, queries: Any = None, *, limits: Any = None, ax: Axes | None = None
) -> Axes:
    """The regions of any two-feature classifier, with rows as dots and queries as stars.

    A dot has the colour of its label in `y`, and a star that of the model's answer. `limits` is
    `((left, right), (bottom, top))`, and by default takes in every dot and star.
    """
    if hasattr(model, "__sklearn_tags__") and is_regressor(model):
        raise TypeError(f"decision_regions needs a classifier, not a {type(model).__name__}.")
    columns = [validation.column_labels(table) for table in (X, queries)]
    if None not in columns and columns[0] != columns[1] and not isinstance(model, Wrapper):
        raise ValueError(f"queries has columns {columns[1]}, but X has {columns[0]}.")
    rows, quantities = _points(model, X, "X"), inputs.quantities(model, X)
    present, codes = inputs.labels(y, len(rows))
    stars = rows[:0] if queries is None else _points(model, queries, "queries")
    bounds = _bounds(np.vstack([rows, stars]), limits, quantities)
    steps = (np.arange(_PIXELS) + 0.5) / _PIXELS
    across, up = np.meshgrid(*(low + (high - low) * steps for low, high in bounds))
    pixels = [quantities[0].rounded(across.ravel()), quantities[1].rounded(up.ravel())]
    points = np.vstack([np.column_stack(pixels), stars])
    answered, answers = inputs.labels(_predicted(model, points, X), len(points))

    known = np.asarray(getattr(model, "classes_", present))
    classes = np.array(list(dict.fromkeys([*known.tolist(), *answered.tolist()])), dtype=object)
    codes = targets.codes_of(classes, present)[codes]
    answers = targets.codes_of(classes, answered)[answers]
    regions = answers[: _PIXELS**2].reshape(_PIXELS, _PIXELS)
    names = [*classes, *["query"] * bool(len(stars))]

    rows = scattered(rows, quantities)
    ax = style.axes(ax, (5.2 + style.legend_width(names), 4.6))
    _paint(ax, regions, len(classes), bounds)
    colours, size = style.colours(len(classes)), float(np.clip(9000 / len(rows), 5, 42))
    outline: dict[str, Any] = {"edgecolors": style.INK, "linewidths": 0.6 if size > 15 else 0.2}
    for shape in dict.fromkeys(map(style.marker, range(len(classes)))):
        has_shape = np.array([style.marker(code) == shape for code in range(len(classes))])[codes]
        dots = _dots(
            ax, rows[has_shape], s=size, c=colours[codes[has_shape]], marker=shape, **outline
        )
        # A dot on the frame stays whole, unless the limits may leave others outside it.
        dots.set(clip_on=not _are_within(rows, bounds), zorder=3, in_layout=False)
    handles: list[Artist] = [
        _key(style.marker(code), colour, 7) for code, colour in enumerate(colours)
    ]
    if len(stars):
        fills = colours[answers[_PIXELS**2 :]]
        drawn = _dots(ax, stars, s=260, c=fills, marker="*", edgecolors="black", linewidths=1)
        drawn.set(clip_on=not _are_within(stars, bounds), zorder=4, in_layout=False)
        # Room for a star on the frame.
        ax.tick_params(pad=7)
        handles.append(_key("*", "white", 12))
    ax.set(xlim=bounds[0], ylim=bounds[1])
    inputs.mark_axes(ax, quantities)
    if len(classes) <= style.MOST_STYLES:
        style.legend(ax, handles, names)
    if len(classes) > len(style.PALETTE):
        _name_regions(ax, regions, classes, across, up)
    return ax


def _points(model: Any, table: Any, name: str) -> Array:
    read = inputs.coded if inputs.numeric_model(model) else inputs.encoded
    rows = validation.matrix(read(model, table), name).astype(np.float64)
    if rows.shape[1] != 2:
        raise ValueError(f"decision_regions needs two features, but {name} has {rows.shape[1]}.")
    validation.require_finite(rows, name, allow_nan=True)
    return rows


def _bounds(points: Array, limits: Any, quantities: list[Quantity]) -> Array:
    if limits is not None:
        numbers = np.frompyfunc(as_number, 1, 1)(np.array(limits, object))
        bounds = validation.matrix(numbers, "limits").astype(np.float64)
        is_sound = bounds.shape == (2, 2) and np.isfinite(bounds).all()
        if not is_sound or (bounds[:, 0] >= bounds[:, 1]).any():
            raise ValueError(f"limits must be ((left, right), (bottom, top)), not {limits!r}.")
        return bounds
    if np.isnan(points).all(axis=0).any():
        raise ValueError("X has a column with no observed value.")
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.08 * (high - low), np.maximum(0.5, 1e-6 * np.abs(low)))
    bounds = np.column_stack([low - margin, high + margin])
    for at, quantity in enumerate(quantities):
        if quantity.levels:
            bounds[at] = -0.5, len(quantity.levels) - 0.5
    return bounds


def _are_within(rows: Array, bounds: Array) -> bool:
    return not ((rows < bounds[:, 0]) | (rows > bounds[:, 1])).any()


def _predicted(model: Any, points: Array, X: Any) -> Array:
    """The model's answers, for points in the form of `X`, so that it can check their columns."""
    model, columns = inputs.network(model), validation.column_labels(X)
    if inputs.numeric_model(model):
        return model.predict(Coded(points))
    if columns is not None and hasattr(model, "feature_names_in_"):
        if hasattr(X, "iloc"):
            return model.predict(type(X)(points, columns=columns))
        import polars as pl

        return model.predict(pl.DataFrame(points, columns, orient="row"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return model.predict(points)


def _paint(ax: Axes, regions: Array, classes: int, bounds: Array) -> None:
    pixels = style.tints(classes)[regions]
    # A border tells neighbours apart even where the palette has come round again.
    pixels[ndimage.maximum_filter(regions, 2) != ndimage.minimum_filter(regions, 2)] = 0.45
    ax.imshow(pixels, origin="lower", extent=tuple(bounds.ravel()), aspect="auto")


def _name_regions(ax: Axes, regions: Array, classes: Array, across: Array, up: Array) -> None:
    """Write each short name where its region has most room, if that is enough."""
    for code in np.unique(regions):
        name = str(classes[code])
        room = ndimage.distance_transform_edt(np.pad(regions[::4, ::4] == code, 1))[1:-1, 1:-1]
        if room.max() > 1 + 0.9 * len(name):
            place = tuple(4 * at for at in np.unravel_index(room.argmax(), room.shape))
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85}
            text = ax.text(across[place], up[place], name, bbox=box, **style.LITERAL)
            text.set(ha="center", va="center", size="small", color=style.INK, zorder=3.5)


def _dots(ax: Axes, points: Array, **look: Any) -> Artist:
    return ax.scatter(points[:, 0], points[:, 1], **look)


def _key(shape: str, colour: Any, size: float) -> Line2D:
    return Line2D([], [], ls="", marker=shape, ms=size, mfc=colour, mec=style.INK, mew=0.6)
