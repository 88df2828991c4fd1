"""Starting LAPACK safely. Call one of these before the first use of that library's.

NumPy and SciPy each bring an OpenBLAS, which maps 32 MB at its first call. If that is refused it
exits or spins for ever, so an array of twice the size is asked for first, which raises instead.
"""

from functools import cache

import numpy as np
import scipy.linalg

_ROOM = 2**26


@cache
def start_numpy() -> None:
    np.empty(_ROOM, np.uint8)
    np.linalg.cholesky(np.ones((1, 1)))


@cache
def start_scipy() -> None:
    np.empty(_ROOM, np.uint8)
    scipy.linalg.cho_factor(np.ones((1, 1)))
