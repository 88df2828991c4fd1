"""Text to levels, whatever its case and the space around it.

ONNX can change case only by way of a locale, which the runtime's machine may lack, but a regular
expression can ignore it. Each binary digit of a level's number gets an expression, which matches
the levels that have a 1 there: nine expressions tell 256 levels apart.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial, reduce

import numpy as np

from classicnets.core.recipe import Recipe, folded
from classicnets.toolkits.onnx.graph import Graph

# The first with RegexFullMatch.
TEXT_OPSET = 20
# What `str.strip` removes.
_SPACE = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*"
# Characters to an expression, well within the memory that RE2 allows one.
_LONGEST = 20_000


def level_codes(graph: Graph, texts: str, recipe: Recipe, coded_column: int) -> str:
    """Each text's level as a float, and NaN for a blank or unseen one."""
    known, count = recipe.known_spellings[coded_column], int(recipe.levels[coded_column])
    levels = {folded(text): level for text, level in known.items()}
    # Counted from the last level, so that the pooled one's many spellings are written once.
    numbers = {form: count - levels[folded(text)] for text in known for form in _forms(text)}
    total = graph("Expand", 0.0, graph("Shape", texts))
    for digit in (1 << power for power in range(count.bit_length())):
        patterns = _patterns(sorted(form for form, number in numbers.items() if number & digit))
        if matches := [graph("RegexFullMatch", texts, pattern=each) for each in patterns]:
            has_digit = reduce(partial(graph, "Or"), matches)
            total = graph("Add", total, graph("Where", has_digit, float(digit), 0.0))
    codes = graph("Where", graph("Greater", total, 0.0), graph("Sub", float(count), total), np.nan)
    for text, level in known.items():
        # Where two levels fold alike, the text's own case decides.
        if level != levels[folded(text)]:
            is_exact = graph("RegexFullMatch", texts, pattern=_SPACE + re.escape(text) + _SPACE)
            codes = graph("Where", is_exact, float(level), codes)
    return codes


def _forms(text: str) -> set[str]:
    """Those that ignoring case letter by letter does not reach from each other, as ß and ss."""
    text = text.strip()
    forms = {text, folded(text), unicodedata.normalize("NFD", folded(text))}
    return {form.lower() if form.isascii() else form for form in forms}


def _patterns(forms: Iterable[str]) -> Iterator[str]:
    groups: dict[int, list[str]] = {}
    length = 0
    for form in forms:
        length += len(form) + 1
        groups.setdefault(length // _LONGEST, []).append(re.escape(form))
    return (f"(?i){_SPACE}(?:{'|'.join(group)}){_SPACE}" for group in groups.values())
