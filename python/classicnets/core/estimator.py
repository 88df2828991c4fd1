"""What every estimator shares: its state, its packed engine, column checks and progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import validate_data

from classicnets.core import validation
from classicnets.core.state import Field, Shaped, Size, State, checked

Call: TypeAlias = tuple[int | None, Callable[[int], object] | None]
Result = TypeVar("Result")

_KERNEL_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


class Network(BaseEstimator):
    """A model whose fitted state is the attributes in `_fields`.

    `_engine` is that state packed for this processor. It is rebuilt whenever the state changes,
    and never stored.
    """

    _fields: ClassVar[dict[str, Field]] = {
        "n_features_in_": Size(axis="features"),
        "feature_names_in_": Shaped(axes=("features",), dtypes=(), absent=True),
        # Column labels that are not all text, which scikit-learn does not check.
        "_column_labels": Shaped(axes=("features",), dtypes=(), absent=True),
    }
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_jobs": [
            Interval(Integral, 1, 2**31, closed="left"),
            Interval(Integral, -(2**31), -1, closed="both"),
            None,
        ],
        "verbose": ["verbose"],
    }

    n_jobs: int | None
    verbose: bool | int
    n_features_in_: int
    _engine: Any

    def _pack(self, state: State) -> Any:
        """Build the engine from `state` alone: parameters may have been changed since the fit."""
        raise NotImplementedError

    def _state(self) -> State:
        self._require_fitted()
        return {name: self.__dict__[name] for name in self._fields if name in self.__dict__}

    def _adopt(self, state: State) -> None:
        """Replace the whole fitted state, or raise and change nothing."""
        state = checked(self._fields, state)
        engine = self._pack(state)
        rest = {name: value for name, value in vars(self).items() if name not in self._fields}
        object.__setattr__(self, "__dict__", {**rest, **state, "_engine": engine})

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._fields and "_engine" in self.__dict__:
            self._adopt({**self._state(), name: value})
        else:
            super().__setattr__(name, value)

    def __getstate__(self) -> State:
        state = dict(super().__getstate__())
        if "_engine" in state:
            state["_engine"] = None
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        if "_engine" in state:
            self._adopt(self._state())

    def __sklearn_is_fitted__(self) -> bool:
        return "_engine" in self.__dict__

    def _require_fitted(self) -> None:
        if "_engine" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _check_columns(self, X: Any) -> None:
        """Refuse a frame whose columns are not the training ones, in their order."""
        validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        known, given = self.__dict__.get("_column_labels"), validation.column_labels(X)
        if known is not None and given is not None and list(map(str, given)) != list(known):
            raise ValueError(f"X has columns {given}, but the model was fitted on {list(known)}.")

    def _check_width(self, width: int) -> None:
        if width != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _rows(self, X: Any, *, sparse: bool = False) -> Any:
        """Rows to score, as the core takes them. The core checks their values as it reads them."""
        attributes = self.__dict__
        # A single row is scored in less time than the general checks take.
        if (
            type(X) is np.ndarray
            and X.ndim == 2
            and X.shape[1] == attributes.get("n_features_in_")
            and X.dtype in _KERNEL_DTYPES
            and (flags := X.flags).c_contiguous
            and flags.aligned
            and "feature_names_in_" not in attributes
        ):
            return X
        self._require_fitted()
        self._check_columns(X)
        rows = validation.matrix(X, "X", fewest_rows=0, sparse=sparse)
        self._check_width(rows.shape[1])
        return validation.core_rows(rows)

    def _training_rows(
        self, X: Any, *, continuing: bool, allow_nan: bool = False, sparse: bool = False
    ) -> tuple[Any, State]:
        """Checked rows to train on, and the state so far: all of it when `continuing`."""
        if continuing:
            self._check_columns(X)
        rows = validation.matrix(X, "X", sparse=sparse)
        validation.require_finite(rows, "X", allow_nan=allow_nan)
        if continuing:
            self._check_width(rows.shape[1])
            return rows, self._state()
        return rows, column_state(X, rows.shape[1])

    @property
    def _quietly(self) -> Call:
        return (self.n_jobs, None)

    @contextmanager
    def _progress(self, total: int | None, unit: str, delay: float = 0.0) -> Iterator[Call]:
        """A call that drives a progress bar when `verbose` is set."""
        if not self.verbose:
            yield self._quietly
            return
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=unit, desc=type(self).__name__, delay=delay) as bar:
            yield (self.n_jobs, bar.update)

    def _scored(self, method: Callable[..., Result], rows: Any, *arguments: Any) -> Result:
        if not self.verbose:
            return method(rows, *arguments, (self.n_jobs, None))
        count = len(rows[0]) - 1 if isinstance(rows, tuple) else len(rows)
        with self._progress(count, "row", delay=0.5) as call:
            return method(rows, *arguments, call)


def column_state(X: Any, width: int) -> State:
    """The part of the state that records the training columns."""
    state: State = {"n_features_in_": width}
    if (labels := validation.column_labels(X)) is not None:
        are_names = all(isinstance(label, str) for label in labels)
        name = "feature_names_in_" if are_names else "_column_labels"
        state[name] = np.array([str(label) for label in labels], dtype=object)
    return state
