"""Constraints on parameters. Only this module uses scikit-learn's private checks for them."""

from numbers import Integral, Real

from sklearn.utils._param_validation import Interval, Options, StrOptions, validate_params

__all__ = ["Interval", "Options", "StrOptions", "validate_params"]

POSITIVE = [Interval(Real, 0, None, closed="neither")]
NOT_NEGATIVE = [Interval(Real, 0, None, closed="left")]
FRACTION = [Interval(Real, 0, 1, closed="left")]
COUNT = [Interval(Integral, 1, 2**63, closed="left")]
JOBS = [
    Interval(Integral, 1, 2**31, closed="left"),
    Interval(Integral, -(2**31), -1, closed="both"),
    None,
]
SCALE = [StrOptions({"auto", "standard", "minmax", "robust"}), None]
