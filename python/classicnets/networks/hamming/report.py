"""The Hamming network's section of a report page."""

from typing import cast

import numpy as np

from classicnets.networks.hamming.model import HammingModel
from classicnets.toolkits.page import Rows, Section, Subject

_MOST_BARS = 16


class DistanceAuthor:
    def __init__(self, subject: Subject) -> None:
        self._model, self._call = cast(HammingModel, subject.model), subject.call
        self._counts = np.zeros(self._model.width + 1, np.int64)

    def add(self, rows: Rows) -> None:
        distances, _ = self._model.kneighbors(rows.encoded, 1, self._call)
        self._counts += np.bincount(distances.ravel(), minlength=len(self._counts))

    def sections(self) -> list[Section]:
        farthest = int(np.flatnonzero(self._counts)[-1])
        step = max(-(-farthest // _MOST_BARS), 1)
        # Exact matches have a bar of their own.
        bars = [("0", int(self._counts[0]))] + [
            (f"{low}" + f" to {low + step - 1}" * (step > 1), int(self._counts[low:][:step].sum()))
            for low in range(1, farthest + 1, step)
        ]
        values = {"bars": bars, "patterns": self._model.n_patterns, "width": self._model.width}
        return [Section("networks/hamming/report.html", "", values)]


author = DistanceAuthor
