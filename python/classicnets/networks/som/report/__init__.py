"""The map's section of a report page."""

from collections import Counter
from typing import Any, cast

import numpy as np

from classicnets.core import registry
from classicnets.core.state import Array
from classicnets.networks.som import profiles
from classicnets.networks.som.model import MapModel
from classicnets.networks.som.report.summaries import Counts, Groups, Means, rounded
from classicnets.toolkits import page
from classicnets.toolkits.page import Column, Rows, Section, Subject
from classicnets.toolkits.page.shortlist import Shortlist

_SCRIPTS = [f"networks/som/report/{name}.js" for name in ("words", "layers", "details", "map")]
# Bytes for the map's data, which leaves the rest of 5 MB to the other sections. Rows take what the
# columns leave, but the columns leave them some.
_ROOM, _ROOM_FOR_ROWS = 3_800_000, 700_000
# About as many as could fit there.
_MOST_ROWS = 50_000
_TRAITS = 3


class MapAuthor:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._model = model = cast(MapModel, subject.model)
        self._is_supervised = registry.of(model).target is not None
        self._clusters = model.clusters
        if self._clusters is None and not self._is_supervised:
            self._clusters = model.clustered("auto", subject.call).clusters
        self._is_undivided = self._clusters is not None and not self._clusters.any()
        if self._is_undivided:
            self._clusters = None
        units = len(model.weights)
        # The last entry of each is for unit −1, that of rows with nothing observed.
        self._hits, self._cluster_of = np.zeros(units + 1, np.int64), np.full(units + 1, -1)
        self._cluster_of[:-1] = -1 if self._clusters is None else self._clusters
        self._tally = profiles.Tally(model.inputs.recipe, subject.names, self._cluster_of.max() + 1)
        self._sums: dict[Column, Means | Counts] = {}
        most = min(subject.rows, max(_MOST_ROWS // units, 1))
        self._listed, self._lots = Shortlist(units, most), np.random.default_rng(0)

    def add(self, rows: Rows) -> None:
        model, call = self._model, self._subject.call
        coded = model.inputs.coded(rows.encoded, call)
        units = model.units(coded, call)
        self._tally.add(coded.rows, self._cluster_of[units], call)
        self._listed.add(units, self._lots.random(len(units)), rows.texts)
        slots = units % len(self._hits)
        self._hits += (hits := np.bincount(slots, minlength=len(self._hits)))
        for column, values in rows.values():
            if column not in self._sums:
                summary = Counts if column.kind in ("category", "flag") else Means
                self._sums[column] = summary(len(hits))
            # Sums too large for a float are shown as unknown.
            with np.errstate(over="ignore", invalid="ignore"):
                self._sums[column].add(slots, hits, values)

    def sections(self) -> list[Section]:
        model, subject, geometry = self._model, self._subject, self._model.geometry
        groups = Groups(self._hits, self._cluster_of, is_discreet=not subject.rows)
        positions, hits = geometry.grid().positions(), groups.totals(self._hits)
        data = {
            "shape": model.shape,
            "hexagonal": geometry.hexagonal,
            "toroidal": model.toroidal,
            "corners": geometry.corners().round(4).tolist(),
            "isSupervised": self._is_supervised,
            "fewest": 1 if subject.rows else page.FEWEST_AVERAGED,
            "hits": hits.tolist(),
            "clusters": None if self._clusters is None else self._clusters.tolist(),
            "distances": rounded(model.u_matrix(subject.call).ravel()),
            "mostRows": min(subject.rows, _MOST_ROWS),
            "headings": self._listed.texts.columns,
        }
        layers, left_out = self._layers(groups)
        kept, rows = _fitted(data, layers, self._listed)
        left_out |= {column.name: "there is no room" for column in layers if column not in kept}
        order = [column for column in subject.columns.values() if column in kept]
        outline = positions[:, None] + geometry.corners()
        low, high = outline.min(axis=(0, 1)), outline.max(axis=(0, 1))
        values = {
            "data": data | {"columns": [layers[column] for column in order], "rows": rows},
            "box": np.r_[low, high - low].round(3).tolist(),
            "unplaced": int(self._hits[-1]),
            "clusters": self._profiles(groups, {c.name: layer for c, layer in layers.items()}),
            "are_stored": model.clusters is not None,
            "is_undivided": self._is_undivided,
            "left_out": left_out,
            "rows_wanted": int(np.minimum(self._hits[:-1], data["mostRows"]).sum()),
        }
        values |= self._marks(positions)
        title = f"{'Segments' if values['clusters'] else 'A map'} of {subject.source}"
        template, styles = "networks/som/report/map.html", ["networks/som/report/map.css"]
        return [Section(template, title, values, bool(rows), _SCRIPTS, styles)]

    def _layers(self, groups: Groups) -> tuple[dict[Column, dict[str, Any]], dict[str, str]]:
        """For the script, the columns that can colour the map. And why each other cannot."""
        layers, left_out = {}, {}
        for column in self._subject.columns.values():
            layer: dict[str, Any] | str = column.left_out or "it is empty"
            if column in self._sums and not column.left_out:
                with np.errstate(over="ignore", invalid="ignore"):
                    layer = self._sums[column].layer(column, groups)
            if isinstance(layer, str):
                left_out[column.name] = layer
            else:
                layers[column] = {"name": column.name, "role": column.role, "kind": column.kind}
                layers[column] |= layer
        return layers, left_out

    def _marks(self, positions: Array) -> dict[str, Any]:
        """The clusters' borders, and where their numbers go."""
        if self._clusters is None:
            return {"borders": "", "badges": []}
        geometry = self._model.geometry
        sides = geometry.borders(self._clusters).reshape(-1, 4).tolist()
        units = geometry.label_units(self._clusters)
        return {
            "borders": "".join("M{:.2f} {:.2f} {:.2f} {:.2f}".format(*side) for side in sides),
            "badges": [(self._clusters[unit], *positions[unit].round(2)) for unit in units],
        }

    def _profiles(self, groups: Groups, layers: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
        if self._clusters is None:
            return []
        told: dict[int, dict[str, Any]] = {}
        for trait in self._tally.frame(4 * _TRAITS).iter_rows(named=True):
            cluster = told.setdefault(trait["cluster"], trait | {"traits": []})
            cluster["is_hidden"] = groups.hides(trait["rows"])
            if trait["column"] is None or cluster["is_hidden"]:
                continue
            layer = layers.get(page.shown(trait["column"]))
            group = len(self._clusters) + trait["cluster"]
            if len(cluster["traits"]) < _TRAITS and (
                not groups.is_discreet or _is_shown(layer, trait["trait"], group)
            ):
                cluster["traits"].append(trait)
        return list(told.values())


author = MapAuthor


def _is_shown(layer: dict[str, Any] | None, trait: str, group: int) -> bool:
    """Whether the map shows the value or the level that a trait would."""
    if layer is None or trait == "is missing":
        return layer is not None
    if "levels" in layer:
        return any(trait in (f"is {of['name']}", f"is not {of['name']}") for of in layer["levels"])
    return layer["steps"][group] is not None


def _fitted(
    data: dict[str, Any], layers: dict[Column, dict[str, Any]], listed: Shortlist
) -> tuple[set[Column], list[list[Any]]]:
    """The columns and rows that there is room for. Each role, and each cell, is served in turn."""
    turns: dict[Column, int] = {}
    served = Counter[str]()
    for column in layers:
        turns[column] = served[column.role]
        served[column.role] += column.role != "target"
    columns = sorted(layers, key=turns.__getitem__)
    paired = zip(listed.groups.tolist(), listed.texts.fill_null("").rows(), strict=True)
    rows = [[unit, *texts] for unit, texts in paired]
    order = np.argsort(listed.ranks, kind="stable")
    room = _ROOM - page.size(data)
    count = page.within(room - min(_ROOM_FOR_ROWS, page.size(rows)), [layers[c] for c in columns])
    room -= page.size([layers[column] for column in columns[:count]])
    shown = np.sort(order[: page.within(room, [rows[at] for at in order])])
    return set(columns[:count]), [rows[at] for at in shown]
