"""Write docs/api.md from the docstrings."""

import inspect
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import classicnets

MODULES = ("plot", "matlab", "som_pak", "distributed")


def _signature(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    given = (p for p in signature.parameters.values() if p.name != "self")
    plain = [parameter.replace(annotation=parameter.empty) for parameter in given]
    return f"`{name}{signature.replace(parameters=plain, return_annotation=signature.empty)}`"


def _members(kind: type) -> Iterator[str]:
    ours = [base for base in kind.__mro__ if base.__module__.startswith("classicnets")]
    for name in sorted({name for base in ours for name in vars(base) if name[0] != "_"}):
        member = inspect.getattr_static(kind, name)
        is_function = not isinstance(member, property) and callable(getattr(kind, name))
        if (is_function or isinstance(member, property)) and not name.endswith("_request"):
            title = _signature(name, getattr(kind, name)) if is_function else f"`{name}`"
            text = " ".join((inspect.getdoc(getattr(kind, name)) or "").split())
            yield f"- {title}: {text}" if text else f"- {title}"


def _entry(name: str, thing: Any) -> Iterator[str]:
    summary, _, details = (inspect.getdoc(thing) or "").partition("\n\n")
    if isinstance(thing, type) and issubclass(thing, Warning):
        yield f"### {name}\n\n{summary}\n"
        return
    yield f"### {name}\n\n{_signature(name, thing)}\n\n{summary}\n"
    if details:
        yield f"```text\n{details}\n```\n" if "\n---" in details else f"{details}\n"
    if isinstance(thing, type):
        yield "\n".join(_members(thing)) + "\n"


def page() -> str:
    parts = ["# API reference\n\nWritten from the docstrings by `docs/write_api.py`.\n"]
    for module in (classicnets, *(import_module(f"classicnets.{name}") for name in MODULES)):
        parts.append(f"## {module.__name__}\n")
        for name in module.__all__:
            if callable(thing := getattr(module, name)):
                parts.extend(_entry(name, thing))
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
