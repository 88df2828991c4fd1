"""Numbers as a page says them."""

import math

from classicnets.toolkits.page import FEWEST_NAMED


def figure(value: float | None, digits: int = 3) -> str:
    """To so many digits, or all those of its whole part."""
    if value is None or not math.isfinite(value):
        return "–"
    if value and not 1e-5 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    text = f"{value + 0.0:,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float | None) -> str:
    """Only none is 0%, and only all are 100%."""
    if share is None:
        return "–"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.1f}".removesuffix(".0") + "%"


def require_several(count: int) -> None:
    """For a page that is to hold no row."""
    if count < FEWEST_NAMED:
        raise ValueError(
            f"A page without rows needs at least {FEWEST_NAMED} to sum up, or its figures would "
            f"give them away, but there are {count}."
        )
