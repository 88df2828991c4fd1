"""Users' arguments turned into the arrays that the core takes, or into errors that say why not."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import check_array, column_or_1d

from classicnets import _core
from classicnets.core.state import Array


def column_labels(X: Any) -> list[Any] | None:
    """The column labels of an Arrow table or a data frame."""
    labels = getattr(X, "column_names", None)
    labels = labels if isinstance(labels, list) else getattr(X, "columns", None)
    return None if labels is None else list(labels)


def matrix(values: Any, name: str, *, fewest_rows: int = 1, sparse: bool = False) -> Any:
    """An aligned matrix in C order (or CSR): float32 if it was float32, and otherwise float64."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    if isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if hasattr(values, "columns") and not hasattr(values, "iloc"):
        # scikit-learn sees the precision of pandas frames only.
        values = np.asarray(values)
    kinds = (
        getattr(values, "dtypes", None)
        if hasattr(values, "columns")
        else [getattr(values, "dtype", None)]
    )
    if any(getattr(kind, "kind", "") in ("M", "m") for kind in ([] if kinds is None else kinds)):
        raise TypeError(f"{name} holds dates or durations: convert them to numbers first.")
    try:
        array = check_array(
            values,
            accept_sparse="csr" if sparse else False,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=fewest_rows,
            input_name=name,
        )
    except (TypeError, ValueError) as error:
        raise type(error)(f"{_first_non_number(values, name)}: {error}") from None
    return csr_array(array) if issparse(array) else np.require(array, requirements=["C", "A", "E"])


def _first_non_number(values: Any, name: str) -> str:
    try:
        cells = np.asarray(values)
    except ValueError:
        return f"{name} has rows of different lengths"
    if cells.ndim == 2 and cells.dtype.kind in "OSU":
        for (row, column), cell in np.ndenumerate(cells):
            try:
                float(cell)
            except (TypeError, ValueError):
                return f"{name} has {str(cell)!r} at row {row}, column {column}, which is no number"
    return f"{name} is not a table of numbers"


def require_finite(values: Any, name: str, *, allow_nan: bool = False) -> None:
    """Refuse infinities, values whose squares overflow and, unless allowed, NaN."""
    cells = np.ascontiguousarray(values.data)[:, None] if issparse(values) else values
    if found := _core.first_bad_value(cells, allow_nan):
        row, column, what = found
        if issparse(values):
            row, column = int(np.searchsorted(values.indptr, row, "right")) - 1, values.indices[row]
        raise ValueError(f"{name} contains {what} at row {row}, column {column}")


def require_target(y: Any, owner: object) -> None:
    if y is None:
        raise ValueError(
            f"{type(owner).__name__} requires y to be passed, but the target y is None."
        )


def require_length(values: Any, rows: int, name: str) -> None:
    if values.shape[0] != rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {rows} rows, {name} {values.shape[0]}."
        )


def sample_weights(sample_weight: Any, rows: int, name: str = "sample_weight") -> Array:
    """One finite, non-negative float64 weight a row, not all of them zero."""
    if sample_weight is None:
        return np.ones(rows)
    weights = non_negative(sample_weight, name)
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (rows,):
        raise ValueError(f"{name} has shape {weights.shape}, but X has {rows} rows.")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row: at least one weight must be positive.")
    return weights


def non_negative(values: Any, name: str) -> Array:
    """A float64 copy of finite values that are zero or more."""
    try:
        array = np.asarray(values).astype(np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if (wrong := np.flatnonzero(~((array >= 0) & (array <= 1e150)))).size:
        raise ValueError(
            f"{name} must be finite and not negative, "
            f"but has {array.flat[wrong[0]]} at position {wrong[0]}."
        )
    return array


def targets(y: Any, rows: int, name: str = "y", outputs: int | None = None) -> tuple[Array, bool]:
    """Regression targets as a float64 matrix, and whether they were given as a flat vector."""
    y = y if issparse(y) or isinstance(y, np.ndarray) else np.asarray(y)
    is_flat = y.ndim == 1
    table = matrix(y.reshape(-1, 1) if is_flat else y, name).astype(np.float64, copy=False)
    require_length(table, rows, name)
    require_finite(table, name)
    if outputs not in (None, table.shape[1]):
        raise ValueError(f"{name} has {table.shape[1]} outputs, but the model has {outputs}.")
    return table, is_flat


def labels(y: Any, rows: int | None, name: str = "y") -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's place among them."""
    y = _label_array(y, name)
    if rows is not None:
        require_length(y, rows, name)
    if y.dtype.kind == "f":
        require_finite(np.require(y[:, None], np.float64, ["C", "A"]), name)
        if (y != np.round(y)).any():
            raise ValueError(f"Unknown label type: continuous. {name} must hold classes.")
    if y.dtype.kind in "OMm":
        missing = (row for row, label in enumerate(y) if _is_missing(label))
        if (row := next(missing, None)) is not None:
            raise ValueError(f"{name} has no label at row {row}: it is {y[row]!r}.")
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"{name} mixes labels of different types: {error}") from None
    return classes, codes.astype(np.uint32)


def _label_array(y: Any, name: str) -> Array:
    """Labels as a flat array, without letting NumPy turn any of them into another type."""
    if np.ma.is_masked(y):
        raise ValueError(
            f"{name} has no label at row {np.ma.getmaskarray(y).argmax()}: it is masked."
        )
    if plain := getattr(getattr(y, "dtype", None), "numpy_dtype", None):
        # A nullable pandas column would pass through floats, which merge large integers.
        y = y.to_numpy(object if y.isna().any() else plain)
    array = y if issparse(y) else np.asarray(y)
    if isinstance(y, list | tuple) and array.dtype.kind in "SU":
        cells = np.array(y, object)
        array = array if all(isinstance(cell, str | bytes) for cell in cells.flat) else cells
    return column_or_1d(
        array.astype(object) if array.dtype.kind == "T" else array, warn=True, input_name=name
    )


def _is_missing(label: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA answers NA.
    same = label == label
    return label is None or not isinstance(same, bool | np.bool_) or not same


def growing_labels(
    y: Any, rows: int, declared: Any, known: Array | None
) -> tuple[Array, Array, Array]:
    """Where classes may grow: all the classes, each row's place, and the places of `known`."""
    present, codes = labels(y, rows)
    classes = present if declared is None else labels(declared, None, "classes")[0]
    if known is not None:
        # NumPy alone would turn numbers into text to join them with text.
        if len({isinstance(label, str) for label in (*known[:1], *classes[:1])}) > 1:
            raise TypeError(
                f"y has labels such as {classes[0]!r}, unlike the earlier {known[0]!r}."
            )
        classes = np.union1d(known, classes)
    if classes is not present:
        codes = places(classes, present)[codes]
    return classes, codes, codes[:0] if known is None else places(classes, known)


def places(classes: Array, wanted: Array, name: str = "y") -> Array:
    """Where each of the distinct labels `wanted` stands in `classes`."""
    place = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in wanted.tolist() if label not in place]:
        raise ValueError(f"{name} has labels {unknown} that are not in classes {classes.tolist()}.")
    return np.array([place[label] for label in wanted.tolist()], dtype=np.uint32)


def core_rows(rows: Any) -> Any:
    """A dense matrix as it is, and a CSR one as the tuple that the core takes."""
    if type(rows) is np.ndarray:
        return rows
    if rows.shape[1] >= 2**31:
        raise ValueError(f"X has {rows.shape[1]} columns, and the most is {2**31 - 1}.")
    starts, columns = (
        np.require(rows.indptr, np.int64, ["C", "A"]),
        np.require(rows.indices, np.int32, ["C", "A"]),
    )
    return starts, columns, np.require(rows.data, None, ["C", "A"])[:, None], rows.shape[1]
