"""What training leaves: an immutable model, which scores rows without scikit-learn.

Scoring methods take `X` as the user gave it, and end with the `Call` to run under.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from classicnets.core import registry, validation
from classicnets.core.calls import DEFAULT, Call
from classicnets.core.state import Array, Count, Record, Shaped, State

_KERNEL_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
_NAMES = Shaped("features", dtypes=())


class Output(NamedTuple):
    """What a model writes to a table under one name.

    A "label" is a class code and an "index" a whole number, with −1 for none. The last two are
    matrices, whose columns are named after the classes or the targets.
    """

    values: Array
    meaning: Literal["number", "label", "index", "per class", "per target"] = "number"


Outputs: TypeAlias = dict[str, Output]


class Request(NamedTuple):
    """What a batch job asks of a model. `parameters` are those of its estimator."""

    parameters: Mapping[str, Any]
    proba: bool = False


class Model(Record):
    """Its fields are what a model file holds. The engine is those, packed for this processor."""

    # The methods that answer each row by itself, so that blocks of rows can be scored apart.
    row_methods: ClassVar[tuple[str, ...]] = ("predict",)
    # Whether NaN in a row is a missing value.
    takes_gaps: ClassVar[bool] = False
    takes_sparse: ClassVar[bool] = False

    n_features: Annotated[int, Count("features")]
    feature_names: Annotated[Array | None, _NAMES] = None
    # A frame's column labels as text, where they were not all text.
    column_labels: Annotated[Array | None, _NAMES] = None

    def pack(self, call: Call) -> Any:
        raise NotImplementedError

    def engine(self, call: Call = DEFAULT) -> Any:
        if (engine := self.__dict__.get("_engine")) is None:
            engine = self.__dict__["_engine"] = self.pack(call)
        return engine

    def verify(self, call: Call) -> None:
        """Raise if it cannot score. Packing checks what the fields cannot."""
        self.engine(call)

    def output_columns(self, X: Any, request: Request, call: Call) -> Outputs:
        """The columns that `classicnets predict` writes."""
        raise NotImplementedError

    def figures(self, X: Any, call: Call) -> tuple[int, dict[str, float]]:
        """The quality of a network without targets: how many rows count, and means over those."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """The few figures that training settled."""
        return {}

    @property
    def labels(self) -> Array | None:
        """The labels that it answers with, if it does."""
        return None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision that it was trained in."""
        raise NotImplementedError

    @property
    def input_form(self) -> tuple[str, int]:
        """The kind and the number of a table's columns that make its input."""
        return "number", self.n_features

    def rows(self, X: Any) -> Any:
        """Rows to score, as the core takes them. The core checks their values as it reads them."""
        # A single row is scored in less time than the general checks take.
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == self.n_features
            and X.dtype in _KERNEL_DTYPES
            and (flags := X.flags).c_contiguous
            and flags.aligned
            and self.feature_names is None
        ):
            return X
        self.check_columns(X)
        rows = validation.matrix(X, "X", fewest_rows=0, sparse=self.takes_sparse)
        self.check_width(rows.shape[1])
        return validation.core_rows(rows)

    def by_rows(self, X: Any, score: Callable[..., Any], *arguments: Any) -> Any:
        """`score(rows, *arguments)`, which gives one or several arrays with an entry a row."""
        return score(self.rows(X), *arguments)

    def check_columns(self, X: Any) -> None:
        """Refuse a frame whose columns are not the training ones, in their order."""
        given, owner = validation.column_labels(X), registry.of(self).class_name
        has_names = given is not None and all(isinstance(label, str) for label in given)
        known = self.feature_names if has_names else None
        known = self.column_labels if known is None else known
        if known is not None and given is not None and list(map(str, given)) != known.tolist():
            raise ValueError(_mismatch(list(map(str, given)), known.tolist()))
        if has_names and known is None:
            message = f"X has feature names, but {owner} was fitted without feature names"
            warnings.warn(message, stacklevel=2)
        elif not has_names and self.feature_names is not None:
            message = f"X does not have valid feature names, but {owner} was fitted with"
            warnings.warn(f"{message} feature names", stacklevel=2)

    def check_width(self, width: int) -> None:
        validation.require_width(width, self.n_features, registry.of(self).class_name)


class Classifier(Model):
    classes: Annotated[Array, Shaped("classes", dtypes=())]

    def decide(self, X: Any, call: Call = DEFAULT) -> Array:
        """Each row's class code."""
        raise NotImplementedError

    def predict(self, X: Any, call: Call = DEFAULT) -> Array:
        return self.classes[self.decide(X, call)]

    def predict_proba(self, X: Any, call: Call = DEFAULT) -> Array:
        raise NotImplementedError

    @property
    def labels(self) -> Array:
        return self.classes

    def output_columns(self, X: Any, request: Request, call: Call) -> Outputs:
        codes = self.decide(X, call)
        columns = {"prediction": Output(codes, "label" if codes.ndim == 1 else "per class")}
        if request.proba:
            columns["proba"] = Output(self.predict_proba(X, call), "per class")
        return columns


class Regressor(Model):
    def predict(self, X: Any, call: Call = DEFAULT) -> Array:
        raise NotImplementedError

    def output_columns(self, X: Any, request: Request, call: Call) -> Outputs:
        values = self.predict(X, call)
        if values.ndim == 1 or values.shape[1] == 1:
            return {"prediction": Output(values.reshape(-1))}
        return {"prediction": Output(values, "per target")}


class Trained(NamedTuple):
    """All that there is to a fitted estimator, without importing it."""

    parameters: Mapping[str, Any]
    model: Model

    @property
    def kind(self) -> registry.Kind:
        return registry.of(self.model)

    def estimator(self) -> Any:
        estimator = self.kind.estimator_class()(**self.parameters)
        estimator.model_ = self.model
        return estimator


class Wrapper:
    """Holds a fitted estimator, and turns a table into that estimator's input."""

    estimator_: Any

    def encode(self, X: Any) -> Any:
        raise NotImplementedError

    def table_state(self) -> State:
        """What a model file holds of it besides the estimator."""
        raise NotImplementedError


def unwrapped(thing: Any) -> Any:
    """A fitted estimator, or the one that `thing` wraps."""
    estimator = thing.estimator_ if isinstance(thing, Wrapper) else thing
    registry.of(estimator)
    return estimator


def column_state(X: Any, width: int) -> State:
    """The fields that record the training columns."""
    state: State = {"n_features": width}
    if (labels := validation.column_labels(X)) is not None:
        are_names = all(isinstance(label, str) for label in labels)
        name = "feature_names" if are_names else "column_labels"
        state[name] = np.array([str(label) for label in labels], dtype=object)
    return state


def _mismatch(given: list[str], known: list[str]) -> str:
    """In scikit-learn's words, which programs look for."""
    message = "The feature names should match those that were passed during fit.\n"
    groups = {
        "Feature names unseen at fit time:": sorted(set(given) - set(known)),
        "Feature names seen at fit time, yet now missing:": sorted(set(known) - set(given)),
    }
    for title, names in groups.items():
        shown = [*names[:5], *["..."] * (len(names) > 5)]
        message += "".join([f"{title}\n", *(f"- {name}\n" for name in shown)]) if names else ""
    if not any(groups.values()):
        message += "Feature names must be in the same order as they were in fit.\n"
    return message
