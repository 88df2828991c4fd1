"""What a fitted model is: its parameters plus named plain values, each with a declared shape."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = dict[str, Any]

REAL = ("float64", "float32")


@dataclass(frozen=True)
class Field:
    """One fitted attribute. `absent` means that the attribute does not exist while it is None."""

    optional: bool = False
    absent: bool = False

    def check(self, value: Any, sizes: dict[str, int]) -> Any:
        """Return the value as a model keeps it, or raise ValueError."""
        raise NotImplementedError


@dataclass(frozen=True)
class Plain(Field):
    """A value of one of `types` and, if any are listed, one of `choices`."""

    types: tuple[type, ...] = ()
    choices: tuple[Any, ...] = ()

    def check(self, value: Any, sizes: dict[str, int]) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        value = float(value) if self.types == (float,) and isinstance(value, int) else value
        if not isinstance(value, self.types) or (self.choices and value not in self.choices):
            expected = self.choices or [kind.__name__ for kind in self.types]
            raise ValueError(f"must be {' or '.join(map(str, expected))}, not {value!r}")
        return value


@dataclass(frozen=True)
class Count(Field):
    """A whole number that is not negative."""

    def check(self, value: Any, sizes: dict[str, int]) -> int:
        value = Plain(types=(int,)).check(value, sizes)
        if not 0 <= value < 2**62:
            raise ValueError(f"cannot be {value}")
        return value


@dataclass(frozen=True)
class Size(Field):
    """A positive whole number that is also the length of axis `axis`."""

    axis: str = ""

    def check(self, value: Any, sizes: dict[str, int]) -> int:
        value = Plain(types=(int,)).check(value, sizes)
        if value < 1 or sizes.setdefault(self.axis, value) != value:
            raise ValueError(f"cannot be {value}")
        return value


@dataclass(frozen=True)
class Shaped(Field):
    """A read-only array. Axes of one name have one length across the model; "*" is any length.

    With no `dtypes` it holds labels of any type. Otherwise it is cast to the first unless it has
    one of them, and must be finite.
    """

    axes: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ("float64",)

    def check(self, value: Any, sizes: dict[str, int]) -> Array:
        array = np.asarray(value)
        if array.ndim != len(self.axes):
            raise ValueError(f"must have axes {self.axes}, but its shape is {array.shape}")
        for axis, length in zip(self.axes, array.shape, strict=True):
            if axis != "*" and sizes.setdefault(axis, length) != length:
                raise ValueError(f"has {length} {axis} where the model has {sizes[axis]}")
        dtype = array.dtype.newbyteorder("=")
        if self.dtypes and dtype.name not in self.dtypes:
            dtype = np.dtype(self.dtypes[0])
            if array.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
                raise ValueError(f"must hold {dtype}, not {array.dtype}")
        if self.dtypes and array.dtype.kind == "f" and not np.isfinite(array).all():
            raise ValueError("must be finite")
        # A model owns its arrays, and packed copies stay true because nobody can write to them.
        array = np.array(array, dtype=dtype, order="C")
        array.flags.writeable = False
        return array


@dataclass(frozen=True)
class Several(Field):
    """A tuple of values that each satisfy `each`."""

    each: Field = Field()

    def check(self, value: Any, sizes: dict[str, int]) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple):
            raise ValueError("must be a list or a tuple")
        return tuple(self.each.check(item, sizes) for item in value)


def checked(fields: Mapping[str, Field], state: State) -> State:
    """`state` as a model keeps it. Raises ValueError, naming the attribute that does not fit."""
    if unknown := set(state) - set(fields):
        raise ValueError(f"{', '.join(sorted(unknown))}: no such fitted attribute")
    sizes: dict[str, int] = {}
    result: State = {}
    for name, field in fields.items():
        value = state.get(name)
        if value is None and (field.optional or field.absent):
            result |= {} if field.absent else {name: None}
            continue
        try:
            if value is None:
                raise ValueError("is missing")
            value = field.check(value, sizes)
        except ValueError as error:
            raise ValueError(f"{name} {error}") from None
        result[name] = value
    return result
