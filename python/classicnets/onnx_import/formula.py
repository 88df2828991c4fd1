"""Elementwise functions of one value, in a form that does not depend on how they were written.

Exporters spell GELU out in many orders. Multiplied out, each is the same sum of terms.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

# More than any activation has, and few enough that a graph of products cannot take for ever.
_MOST_TERMS = 8


class Call(NamedTuple):
    function: str
    argument: "Formula"


# A power of the value, and perhaps one function.
Factors: TypeAlias = tuple[int, Call | None]


@dataclass(frozen=True)
class Formula:
    """A sum of terms with their coefficients. Those with a function come last."""

    terms: tuple[tuple[Factors, float], ...]

    @classmethod
    def sum(cls, terms: Iterable[tuple[Factors, float]]) -> "Formula":
        totals: dict[Factors, float] = {}
        for factors, coefficient in terms:
            totals[factors] = totals.get(factors, 0) + coefficient
        if len(totals) > _MOST_TERMS:
            raise ArithmeticError
        return cls(tuple(sorted(totals.items(), key=lambda term: (bool(term[0][1]), term[0][0]))))

    def __add__(self, other: "Formula | float") -> "Formula":
        return Formula.sum(self.terms + _terms(other))

    def __mul__(self, other: "Formula | float") -> "Formula":
        pairs = [(own, theirs) for own in self.terms for theirs in _terms(other)]
        if any(own[1] and theirs[1] for (own, _), (theirs, _) in pairs):
            raise ArithmeticError
        return Formula.sum(
            ((own[0] + theirs[0], own[1] or theirs[1]), a * b) for (own, a), (theirs, b) in pairs
        )

    def through(self, function: str) -> "Formula":
        if any(call for (_, call), _ in self.terms):
            raise ArithmeticError
        # These are odd, so their arguments can all be made to start positive.
        sign = -1 if function in ("Erf", "Tanh") and self.terms[0][1] < 0 else 1
        return Formula((((0, Call(function, self * sign)), sign),))

    def equals(self, other: "Formula", rounding: float) -> bool:
        """But for the relative `rounding` of their constants."""
        return len(self.terms) == len(other.terms) and all(
            own[0] == theirs[0]
            and math.isclose(a, b, rel_tol=rounding)
            and _are_equal(own[1], theirs[1], rounding)
            for (own, a), (theirs, b) in zip(self.terms, other.terms, strict=True)
        )


def _terms(value: Formula | float) -> tuple[tuple[Factors, float], ...]:
    return value.terms if isinstance(value, Formula) else (((0, None), value),)


def _are_equal(own: Call | None, theirs: Call | None, rounding: float) -> bool:
    if own is None or theirs is None:
        return own is theirs
    return own.function == theirs.function and own.argument.equals(theirs.argument, rounding)


def gelu(x: Formula) -> Formula:
    return x * ((x * math.sqrt(0.5)).through("Erf") + 1) * 0.5


def gelu_tanh(x: Formula) -> Formula:
    return x * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).through("Tanh") + 1) * 0.5


X = Formula((((1, None), 1.0),))
ACTIVATIONS = {
    "identity": X,
    "relu": X.through("Relu"),
    "logistic": X.through("Sigmoid"),
    "tanh": X.through("Tanh"),
    "silu": X * X.through("Sigmoid"),
    "gelu": gelu(X),
    "gelu_tanh": gelu_tanh(X),
}
