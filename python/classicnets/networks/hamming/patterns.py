"""Encoded patterns: whether they are consistent, taking some of them, and joining their forms."""

from classicnets.core.state import Array
from classicnets.networks.hamming.encodings import (
    NUMBER_TYPES,
    PACKED_TYPES,
    TEXT_TYPES,
    WORD_TYPES,
    Encoded,
    Form,
)

_GIVEN_TYPES = {
    "bits": NUMBER_TYPES + TEXT_TYPES,
    "packed": PACKED_TYPES,
    "hex": TEXT_TYPES,
    "symbols": TEXT_TYPES,
}


def require_consistent(patterns: Encoded, encoding: str, threshold: float | None) -> None:
    """Refuse fields that are each valid but do not describe one set of patterns."""
    codes, width, form = patterns.codes, patterns.width, patterns.form
    if (
        form.dtype not in _GIVEN_TYPES[encoding]
        or (threshold is not None and encoding != "bits")
        or (form.prefix and encoding != "hex")
    ):
        raise ValueError(f"encoding_ cannot be {encoding!r} for these patterns")
    layout = ("uint32", width) if encoding == "symbols" else ("uint8", -(-width // 8))
    step = _bits_per_column(form) if encoding == "packed" else 4 if encoding == "hex" else 1
    if (
        (codes.dtype.name, codes.shape[1]) != layout
        or width % step
        or (form.parts and (form.is_flat or min(form.parts) < 1 or step * sum(form.parts) != width))
        or (form.is_flat and not form.is_text and width != step)
        or (patterns.capitals is not None and patterns.capitals.shape[1] != -(-width // 32))
    ):
        raise ValueError(f"width_ cannot be {width} for these patterns")


def _bits_per_column(form: Form) -> int:
    return 64 if form.dtype in WORD_TYPES else 8


def columns(rows: Encoded, encoding: str) -> int:
    """How many columns the rows had as they were given."""
    if rows.form.is_text:
        return len(rows.form.parts or [0])
    return rows.width // _bits_per_column(rows.form) if encoding == "packed" else rows.width


def taken(patterns: Encoded, rows: Array) -> Encoded:
    capitals = None if patterns.capitals is None else patterns.capitals[rows]
    return patterns._replace(codes=patterns.codes[rows], capitals=capitals)


def joined_form(earlier: Form, later: Form) -> Form:
    """The earlier form, unless that cannot show the later patterns."""
    only_ones = earlier.off is None and later.off is not None and not earlier.is_text
    if (earlier.dtype, later.dtype) == ("bytes", "str"):
        return earlier._replace(dtype="str")
    return later if only_ones else earlier
