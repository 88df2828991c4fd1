"""Stored patterns that can be appended to and removed from without packing them all again.

This is the logarithmic method of Bentley and Saxe ("Decomposable searching problems I", 1980). The
patterns lie in a few immutable segments, oldest first, each over twice as long as the next. New
patterns make a new segment, which swallows those before it until that holds again. So there are
at most log₂ n segments, and a pattern is copied about that many times in its life. A removal
only marks a slot, and a segment is rewritten once an eighth of it is marked.

A change gives a new store, which shares the other segments and their packed engines with the old.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from classicnets.core import labels as labelling
from classicnets.core.state import Array

# The column that holds each pattern's index into its segment's labels.
CODES = "pattern_classes"
_NO_SLOTS = np.zeros(0, np.int64)
_MOST_MARKED = 1 / 8


class Segment:
    """Columns with an entry for each slot. One that it lacks counts as zeros."""

    def __init__(
        self,
        columns: dict[str, Array],
        labels: Array | None,
        removed: Array = _NO_SLOTS,
        shared: dict[str, Any] | None = None,
    ) -> None:
        self.columns, self.labels, self.removed = columns, labels, removed
        self.slots = len(next(iter(columns.values())))
        self.count = self.slots - len(removed)
        # What has been worked out from the columns alone, and what from the marks too.
        self._shared: dict[str, Any] = {} if shared is None else shared
        self._own: dict[str, Any] = {}

    def slots_of(self, ranks: Array) -> Array:
        """The slots of the patterns with these ranks among those that remain."""
        if "kept_before" not in self._own:
            self._own["kept_before"] = self.removed - np.arange(len(self.removed))
        return ranks + self._own["kept_before"].searchsorted(ranks, "right")

    def without(self, slots: Array) -> "Segment":
        removed = np.insert(self.removed, np.searchsorted(self.removed, slots), slots)
        marked = Segment(self.columns, self.labels, removed, self._shared)
        return _merged([marked]) if len(removed) > _MOST_MARKED * self.slots else marked

    def column(self, name: str, like: Array) -> Array:
        if name in self.columns:
            return self.columns[name]
        return np.broadcast_to(like.dtype.type(0), (self.slots, *like.shape[1:]))

    def remaining(self, column: Array) -> Array:
        return np.delete(column, self.removed, axis=0) if len(self.removed) else column

    def used_labels(self) -> Array:
        """Which of its labels some remaining pattern has."""
        assert self.labels is not None
        if "used" not in self._own:
            codes, count = self.columns[CODES], partial(np.bincount, minlength=len(self.labels))
            if "counts" not in self._shared:
                self._shared["counts"] = count(codes)
            self._own["used"] = self._shared["counts"] > count(codes[self.removed])
        return self._own["used"]

    def is_packed(self, key: Hashable) -> bool:
        return "engine" in self._shared and self._shared["engine"][0] == key

    def adopt(self, key: Hashable, engine: Any) -> None:
        self._shared["engine"] = key, engine

    def engine(self, key: Hashable, pack: Callable[["Segment"], Any]) -> Any:
        """`pack(self).without(marks)`, or None if `pack` gives that. Kept for the last key."""
        if (marked := self._own.get("engine")) is None or marked[0] != key:
            if (whole := self._shared.get("engine")) is None or whole[0] != key:
                whole = self._shared["engine"] = key, pack(self)
            marked = self._own["engine"] = key, whole[1] and whole[1].without(self.removed)
        return marked[1]


class Store:
    """`declared` holds the labels that are classes even without a pattern; None if unlabelled."""

    def __init__(self, segments: Sequence[Segment], declared: Array | None) -> None:
        # `whole` may swap in an equivalent tuple, so each method reads this once.
        self.segments, self.declared = tuple(segments), declared
        self.count = sum(segment.count for segment in segments)
        self._whole: Segment | None = None

    @classmethod
    def of(cls, columns: dict[str, Array], classes: Array | None) -> Self:
        segment = Segment(columns, classes)
        store = cls([segment], None if classes is None else classes[~segment.used_labels()])
        store._whole = segment
        return store

    def appended(self, columns: dict[str, Array], labels: Array | None) -> "Store":
        """With more patterns at the end. Those of `labels` that none of them has are declared."""
        new, segments, declared = Segment(columns, labels), list(self.segments), self.declared
        if declared is not None and labels is not None and len(labels):
            # Labels that cannot be sorted together are refused now, not when they are next sorted.
            labelling.united([_labels_of(segments[0])[:1], labels])
            if not (used := new.used_labels()).all():
                declared = labelling.united([declared, labels[~used]])[0]
        tail = [new]
        while segments and segments[-1].count <= 2 * sum(segment.count for segment in tail):
            tail.insert(0, segments.pop())
        if new.count:
            segments.append(_merged(tail) if len(tail) > 1 else new)
        return Store(segments, declared)

    def without(self, indices: Array, keeping: Array | None = None) -> "Store":
        """Less the patterns at these rising indices. A label goes with its last pattern, unless
        `keeping` is given: those labels then stay."""
        declared = self.declared if keeping is None else keeping
        if keeping is None and declared is not None and len(declared):
            declared = declared[~labelling.is_among(declared, self.labels_at(indices))]
        segments = [
            segment.without(slots) if len(slots) else segment
            for segment, _, slots in self._located(indices)
            if len(slots) < segment.count
        ]
        return Store(segments, declared)

    def whole(self) -> Segment:
        """All the patterns as one segment, whose labels are the classes."""
        if self._whole is None:
            self._whole = _merged(self.segments, self.declared)
            # Otherwise every pattern would be held twice.
            self.segments = (self._whole,)
        return self._whole

    def classes(self) -> Array | None:
        return None if self.declared is None else classes_of(self.segments, self.declared)[0]

    def take(self, name: str, indices: Array) -> Array | None:
        """One column's entries for these patterns, or None if no segment has that column."""
        located = list(self._located(indices))
        if (like := _example(name, [segment for segment, _, _ in located])) is None:
            return None
        taken = np.empty((len(indices), *like.shape[1:]), like.dtype)
        for segment, where, slots in located:
            taken[where] = segment.column(name, like)[slots]
        return taken

    def labels_at(self, indices: Array) -> Array:
        located = list(self._located(indices))
        parts = [_labels_of(own)[own.columns[CODES][slots]] for own, _, slots in located]
        joined = labelling.joined(parts)
        found = np.empty_like(joined)
        found[np.concatenate([where for _, where, _ in located])] = joined
        return found

    def _located(self, indices: Array) -> Iterator[tuple[Segment, Array, Array]]:
        """Each segment, which of `indices` are its patterns, and their slots."""
        first = 0
        for segment in self.segments:
            where = ((indices >= first) & (indices < first + segment.count)).nonzero()[0]
            yield segment, where, segment.slots_of(indices[where] - first) if len(where) else where
            first += segment.count


def classes_of(segments: Sequence[Segment], declared: Array | None) -> tuple[Array, list[Array]]:
    """The sorted labels in use or declared, and for each segment the class of each of its labels.

    A label that no remaining pattern has is given class 0.
    """
    parts = [_labels_of(segment)[segment.used_labels()] for segment in segments]
    classes, codes = labelling.united(parts if declared is None else [*parts, declared])
    tables = [np.zeros(len(_labels_of(segment)), np.uint32) for segment in segments]
    for table, segment, own in zip(tables, segments, codes, strict=False):
        table[segment.used_labels()] = own
    return classes, tables


def _merged(segments: Sequence[Segment], declared: Array | None = None) -> Segment:
    classes, tables = (None, []) if segments[0].labels is None else classes_of(segments, declared)
    columns = {}
    for name in dict.fromkeys(name for segment in segments for name in segment.columns):
        like = _example(name, segments)
        assert like is not None
        parts = [segment.remaining(segment.column(name, like)) for segment in segments]
        if name == CODES:
            parts = [table[codes] for table, codes in zip(tables, parts, strict=True)]
        columns[name] = np.ascontiguousarray(np.concatenate(parts))
        columns[name].flags.writeable = False
    return Segment(columns, classes)


def _example(name: str, segments: Sequence[Segment]) -> Array | None:
    return next((segment.columns[name] for segment in segments if name in segment.columns), None)


def _labels_of(segment: Segment) -> Array:
    assert segment.labels is not None
    return segment.labels
