"""Defaults for tables."""

from typing import Any


def defaults(settings: dict[str, Any]) -> dict[str, Any]:
    # The search for the spread tries the scaled columns too, and keeps the better.
    return {"scale": "auto"} if settings.get("spread", "auto") == "auto" else {}
