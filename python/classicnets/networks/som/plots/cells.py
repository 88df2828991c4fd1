"""A map's grid as hexagons or squares, with row 0 at the top as in its printed arrays."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, blended_transform_factory

from classicnets.core.state import Array
from classicnets.networks.som.estimator import KohonenMap
from classicnets.toolkits.drawing import style

_HEXAGON_SIDE = 1 / np.sqrt(3)
_SMALLEST_FONT = 6.5


def extent(som: KohonenMap[Any]) -> Array:
    """The grid's width and height, in cells."""
    return np.ptp(som.positions_, axis=0) + np.ptp(_corners(som), axis=0)


def aspect(som: KohonenMap[Any]) -> float:
    """Height over width."""
    width, height = extent(som)
    return float(height / width)


def is_flat(som: KohonenMap[Any]) -> bool:
    """Whether keys go under the grid, which is too low to have them beside it."""
    return aspect(som) < 0.3


def new_axes(som: KohonenMap[Any], ax: Axes | None, beside: float = 1.1) -> Axes:
    """`ax`, or axes in a figure of the grid's shape with `beside` more inches for a key."""
    sides = extent(som)
    width, height = sides / sides.max() * np.clip(0.4 * sides.max(), 3.6, 7.5)
    beside, below = (0, beside) if is_flat(som) else (beside, 0)
    return style.axes(ax, (max(width, 1) + 0.5 + beside, height + 0.7 + below))


def draw(
    som: KohonenMap[Any], ax: Axes, *, ticks: bool = True, areas: Array | None = None, **fill: Any
) -> PolyCollection:
    """One polygon a unit, which covers all of its cell or the share of it in `areas`."""
    polygons = som.positions_[:, None] + _corners(som)
    is_coarse = max(som.shape_) <= (30 if ticks else 12)
    outline: dict[str, Any] = {"edgecolors": "white" if is_coarse else "face", "linewidths": 0.4}
    sides = 1 if areas is None else np.sqrt(areas)[:, None, None]
    cells = PolyCollection(
        list(som.positions_[:, None] + sides * _corners(som)), **(outline | fill)
    )
    ax.add_collection(cells)
    low, high = polygons.min(axis=(0, 1)) - 0.05, polygons.max(axis=(0, 1)) + 0.05
    ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal", frame_on=False)
    ax.grid(False)
    ax.tick_params(length=0, labelsize="small")
    rows, columns = (_ticks(count, som) if ticks else [] for count in som.shape_)
    ax.set_xticks(columns)
    ax.set_yticks([som.positions_[row * som.shape_[1], 1] for row in rows], list(map(str, rows)))
    return cells


def colour_scale(values: Array) -> Normalize:
    """Outliers do not use up the colours, and values that differ only by rounding share one."""
    low, usual_low, usual_high, high = np.quantile(values.astype(np.float64), [0, 0.02, 0.98, 1])
    if (usual := usual_high - usual_low) > 1e-9 * max(abs(low), abs(high)):
        low = usual_low if usual_low - low > usual else low
        high = usual_high if high - usual_high > usual else high
    if high - low > 1e-12 * abs(high):
        return Normalize(low, high)
    return Normalize(low - 0.1 * (abs(low) or 1), high + 0.1 * (abs(high) or 1))


def colour_bar(som: KohonenMap[Any], ax: Axes, cells: PolyCollection, **options: Any) -> Any:
    """Along the grid's side, or under a grid that is too flat for that."""
    # The bar's thickness and gap are in inches, whatever size the layout gives the grid.
    inches = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, cast(Any, ax.transAxes))
    if is_flat(som):
        below = 0.4 if len(ax.get_xticks()) else 0.2
        bounds, frame = (0.1, -below, 0.8, 0.11), blended_transform_factory(ax.transAxes, inches)
    else:
        bounds, frame = (0.08, 0.02, 0.11, 0.96), blended_transform_factory(inches, ax.transAxes)
    place = ax.inset_axes(bounds, transform=frame)
    orientation = "horizontal" if is_flat(som) else "vertical"
    values, (low, high) = np.asarray(cells.get_array()), cells.get_clim()
    ends = ("neither", "min", "max", "both")[int(values.min() < low) + 2 * int(values.max() > high)]
    bar = ax.figure.colorbar(cells, cax=place, orientation=orientation, extend=ends, **options)
    bar.outline.set_visible(False)
    place.tick_params(labelsize="small", length=2)
    return bar


def inner_edges(som: KohonenMap[Any]) -> Array:
    """Each pair of units whose cells touch in the picture, lower index first."""
    edges, positions = som.neighbors_, som.positions_
    steps = np.linalg.norm(positions[edges[:, 0]] - positions[edges[:, 1]], axis=1)
    return edges[(edges[:, 0] < edges[:, 1]) & (steps < 1.1)]


def draw_borders(som: KohonenMap[Any], ax: Axes, groups: Array, *, on_dark: bool) -> None:
    """A line along each side that two groups share."""
    edges = inner_edges(som)
    first, second = som.positions_[edges[groups[edges[:, 0]] != groups[edges[:, 1]]].T]
    side = _HEXAGON_SIDE if som.topology_ == "hexagonal" else 1
    middle, along = (first + second) / 2, (second - first)[:, ::-1] * [-side / 2, side / 2]
    width = float(np.clip(40 / max(som.shape_), 1, 2.2)) * (1 if on_dark else 0.5)
    sides = list(np.stack([middle - along, middle + along], axis=1))
    lines = LineCollection(sides, colors=style.INK, linewidths=width, capstyle="round")
    if on_dark:
        # White in a dark casing shows against both ends of a colour scale.
        ax.add_collection(LineCollection(sides, colors="black", lw=2 * width, capstyle="round"))
        lines.set_color("white")
    ax.add_collection(lines)


def cell_points(som: KohonenMap[Any], ax: Axes) -> float:
    """A cell's width in points, once the figure is laid out."""
    return float(style.laid_out_inches(ax) * 72 / extent(som)[0])


def write(som: KohonenMap[Any], ax: Axes, texts: Sequence[str], inks: Sequence[str]) -> bool:
    """Write a text in each cell, unless the longest would be too small to read."""
    cell = cell_points(som, ax)
    size = min(11, 0.6 * cell, 1.15 * cell / max(1, *map(len, texts)))
    if size < _SMALLEST_FONT:
        return False
    for (x, y), text, ink in zip(som.positions_, texts, inks, strict=True):
        if text:
            label = ax.text(x, y, text, size=size, color=ink, in_layout=False, **style.LITERAL)
            label.set(ha="center", va="center_baseline")
    return True


def _corners(som: KohonenMap[Any]) -> Array:
    if som.topology_ == "rectangular":
        return np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
    angles = np.radians(np.arange(30, 360, 60))
    return _HEXAGON_SIDE * np.column_stack([np.cos(angles), np.sin(angles)])


def _ticks(count: int, som: KohonenMap[Any]) -> list[int]:
    bins = max(1, round(10 * count / max(som.shape_)))
    ticks = MaxNLocator(bins, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(count - 1, 1))
    return [int(tick) for tick in ticks if 0 <= tick < count]
