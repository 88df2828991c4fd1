"""What a run met in its files and went on from, counted so that it is said once."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from classicnets.core.surprises import Surprises
from classicnets.tables import names


@dataclass
class Tally:
    surprises: Surprises = field(default_factory=Surprises)
    # By file.
    empty_rows: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.surprises = Surprises.merged([self.surprises, other.surprises])
        self.empty_rows += other.empty_rows

    def warn(self, columns: Sequence[str]) -> None:
        if count := self.empty_rows.total():
            sources = sorted(+self.empty_rows)
            where = sources[0] if len(sources) == 1 else names.listed(sources, 3)
            rows = f"{count:,} empty row{'s' * (count > 1)}"
            warnings.warn(f"Skipped {rows} among the data of {where}.", stacklevel=1)
        self.surprises.warn(np.array(columns, object), "The input")
