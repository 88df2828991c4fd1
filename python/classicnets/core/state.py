"""Immutable records whose fields are declared with their types and shapes, and checked."""

import inspect
from collections.abc import Collection
from dataclasses import dataclass
from typing import (
    Annotated,
    Any,
    ClassVar,
    Self,
    TypeAlias,
    dataclass_transform,
    get_args,
    get_origin,
)

import numpy as np
from numpy.typing import NDArray

from classicnets.core.sharing import shared

Array: TypeAlias = NDArray[Any]
# Some of a record's fields, by name.
State: TypeAlias = dict[str, Any]
# The length of each named axis.
Sizes: TypeAlias = dict[str, int]

REAL = ("float64", "float32")


class Field:
    """What a record's field may hold. Both methods raise ValueError, without the field's name."""

    def owned(self, value: Any) -> Any:
        """The value as a record keeps it."""
        raise NotImplementedError

    def measure(self, value: Any, sizes: Sizes) -> None:
        """Note the lengths of an owned value's axes, which must agree with those noted before."""


@dataclass(frozen=True)
class Plain(Field):
    """A value of one type and, if any are listed, one of `choices`."""

    kind: type
    choices: tuple[Any, ...] = ()

    def owned(self, value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        value = float(value) if self.kind is float and isinstance(value, int) else value
        if not isinstance(value, self.kind) or (self.choices and value not in self.choices):
            expected = " or ".join(map(str, self.choices or [self.kind.__name__]))
            raise ValueError(f"must be {expected}, not {value!r}")
        return value


@dataclass(frozen=True)
class Count(Field):
    """A whole number that is not negative. With `axis`, it is that axis's length, and positive."""

    axis: str = ""

    def owned(self, value: Any) -> int:
        value = Plain(int).owned(value)
        if not bool(self.axis) <= value < 2**62:
            raise ValueError(f"cannot be {value}")
        return value

    def measure(self, value: int, sizes: Sizes) -> None:
        if self.axis and sizes.setdefault(self.axis, value) != value:
            raise ValueError(f"cannot be {value}")


class Shaped(Field):
    """A read-only array. Axes of one name have one length across the record; "*" is any length.

    With no `dtypes` it holds labels of any type. Otherwise it is cast to the first unless it has
    one of them, and must be finite unless it `has_gaps`.
    """

    def __init__(
        self, *axes: str, dtypes: tuple[str, ...] = ("float64",), has_gaps: bool = False
    ) -> None:
        self.axes, self.dtypes, self.has_gaps = axes, dtypes, has_gaps

    def owned(self, value: Any) -> Array:
        array = np.asarray(value)
        if array.ndim != len(self.axes):
            raise ValueError(f"must have axes {self.axes}, but its shape is {array.shape}")
        dtype = array.dtype.newbyteorder("=")
        if self.dtypes and dtype.name not in self.dtypes:
            dtype = np.dtype(self.dtypes[0])
            if array.size and array.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
                raise ValueError(f"must hold {dtype}, not {array.dtype}")
        is_real = self.dtypes and array.dtype.kind == "f"
        if is_real and (np.isinf(array).any() if self.has_gaps else not np.isfinite(array).all()):
            raise ValueError("must be finite")
        # Packed copies stay true because nobody else can write to the array.
        array = np.array(array, dtype=dtype, order="C")
        array.flags.writeable = False
        return shared(array)

    def measure(self, value: Array, sizes: Sizes) -> None:
        for axis, length in zip(self.axes, value.shape, strict=True):
            if axis != "*" and sizes.setdefault(axis, length) != length:
                raise ValueError(f"has {length} {axis} where the model has {sizes[axis]}")


@dataclass(frozen=True)
class Several(Field):
    """A tuple of values that each satisfy `each`."""

    each: Field

    def owned(self, value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list | tuple):
            raise ValueError("must be a list or a tuple")
        return tuple(map(self.each.owned, value))

    def measure(self, value: tuple[Any, ...], sizes: Sizes) -> None:
        for item in value:
            self.each.measure(item, sizes)


@dataclass(frozen=True)
class Part(Field):
    """A record within a record, which may be given as a dict of its fields."""

    kind: type["Record"]

    def owned(self, value: Any) -> "Record":
        if isinstance(value, dict):
            return self.kind(**value)
        if not isinstance(value, self.kind):
            raise ValueError(f"must describe a {self.kind.__name__}, not be {value!r}")
        return value

    def measure(self, value: "Record", sizes: Sizes) -> None:
        value.measure(sizes)


class FieldError(ValueError):
    """A record's field does not hold what it declares."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field, self.problem = field, problem

    def __str__(self) -> str:
        return f"{self.field} {self.problem}"


Flag: TypeAlias = Annotated[bool, Plain(bool)]
Number: TypeAlias = Annotated[float, Plain(float)]
Text: TypeAlias = Annotated[str, Plain(str)]
Whole: TypeAlias = Annotated[int, Count()]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Record:
    """Each field is annotated with a `Field`. One whose default is None may be None."""

    declared: ClassVar[dict[str, Field]] = {}

    def __init_subclass__(cls) -> None:
        hints = {
            n: h for base in cls.__mro__[::-1] for n, h in inspect.get_annotations(base).items()
        }
        cls.declared = {n: get_args(h)[1] for n, h in hints.items() if get_origin(h) is Annotated}

    def __init__(self, **state: Any) -> None:
        defaults = {name: getattr(type(self), name, None) for name in self.declared}
        self._settle(defaults | state)

    def replace(self, **changes: Any) -> Self:
        """A new record. Unchanged arrays are shared, since nobody can write to them."""
        twin = object.__new__(type(self))
        vars(twin).update(self.state())
        twin._settle(changes)
        return twin

    def state(self, without: Collection[str] = ()) -> State:
        return {name: getattr(self, name) for name in self.declared if name not in without}

    def check(self) -> None:
        """Raise ValueError if fields that are each valid do not belong together."""

    def measure(self, sizes: Sizes) -> None:
        for name, field in self.declared.items():
            if (value := getattr(self, name)) is not None:
                try:
                    field.measure(value, sizes)
                except ValueError as error:
                    raise FieldError(name, str(error)) from None

    def _settle(self, changes: State) -> None:
        for name, value in changes.items():
            if name not in self.declared:
                raise FieldError(name, f"is no field of a {type(self).__name__}")
            if value is None and getattr(type(self), name, ...) is not None:
                raise FieldError(name, "is missing")
            try:
                vars(self)[name] = None if value is None else self.declared[name].owned(value)
            except ValueError as error:
                raise FieldError(name, str(error)) from None
        self.measure({})
        self.check()

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A {type(self).__name__} cannot change: replace makes a new one.")

    def __getstate__(self) -> State:
        return self.state()

    def __setstate__(self, state: State) -> None:
        self._settle(state)
