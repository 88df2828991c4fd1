"""How a model's answers are spread, for rows whose right answers are not known."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import polars as pl

from classicnets.jobs.answers import Answerer
from classicnets.jobs.quality import histogram
from classicnets.jobs.scorer import Scorer
from classicnets.report_page import charts
from classicnets.report_page.mistakes import MOST_TARGETS
from classicnets.report_page.rows import BlockRows
from classicnets.toolkits.page import FEWEST_NAMED, Section

_MOST_BARS = 12


class Answers:
    def __init__(self, scorer: Scorer, *, is_discreet: bool) -> None:
        self._answerer, self._fewest = Answerer(scorer), FEWEST_NAMED if is_discreet else 1
        self._are_labels = scorer.trained.kind.target == "labels"
        self._labels: dict[str, Counter[str | None]] = defaultdict(Counter)
        self._numbers: dict[str, histogram.Histogram] = defaultdict(
            lambda: histogram.Histogram(MOST_TARGETS)
        )

    def add(self, rows: BlockRows) -> None:
        given = self._answerer(rows.encoded, rows.block)
        for column in given.select(pl.selectors.starts_with("prediction"))[:, :MOST_TARGETS]:
            name = column.name.removeprefix("prediction")[1:] or "Rows by answer"
            if self._are_labels:
                self._labels[name].update(dict(column.cast(pl.String).value_counts().rows()))
            else:
                values = column.cast(pl.Float64).to_numpy()
                self._numbers[name].add(histogram.number_keys(values[np.abs(values) < 1e300]))

    def section(self, title: str) -> Section:
        counts = {name: self._by_label(own) for name, own in self._labels.items()}
        counts |= {name: _by_range(own) for name, own in self._numbers.items()}
        spreads = [(name, bars) for name, bars in counts.items() if bars]
        return Section("report_page/answers.html", title, {"spreads": spreads})

    def _by_label(self, counts: Counter[str | None]) -> list[tuple[str, int]]:
        ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0] or ""))[:_MOST_BARS]
        bars = [(label or "(none)", count) for label, count in ranked if count >= self._fewest]
        rest = counts.total() - sum(count for _, count in bars)
        return bars + [(f"({len(counts) - len(bars):,} more)", rest)] * (rest > 0)


def _by_range(spread: histogram.Histogram) -> list[tuple[str, int]]:
    values, counts = histogram.numbers(spread.counted())
    if not len(values):
        return []
    edges = charts.ticks(values[0], values[-1], _MOST_BARS)
    totals, _ = np.histogram(values.clip(edges[0], edges[-1]), edges, weights=counts)
    names = (f"{low} to {high}" for low, high in pairwise(charts.tick_names(edges)))
    return list(zip(names, totals.tolist(), strict=True))
