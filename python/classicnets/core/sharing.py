"""Keeping a model's arrays in memory that processes share. src/frozen/folder.rs has the method."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classicnets import _core
from classicnets.core.errors import warn_caller


@contextmanager
def sharing() -> Iterator[None]:
    """The records that this thread makes meanwhile, and their engines, are shared."""
    loading = _core.Sharing(folder := _own_folder())
    with loading:
        yield
    if loading.problem:
        warn_caller(
            f"Part of the model stays in private memory, as {folder} could not hold it: "
            f"{loading.problem}. Set TMPDIR to a folder with more room."
        )


def shared(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only array in C order, or under `sharing` the one copy of it that processes share."""
    if not _core.is_sharing() or array.dtype.hasobject or not array.nbytes:
        return array
    found = _core.shared(array.reshape(-1).view(np.uint8))
    return array if found is None else found.view(array.dtype).reshape(array.shape)


def _own_folder() -> Path:
    # Windows gives each user a temporary folder of their own.
    user = None if sys.platform == "win32" else os.getuid()
    folder = Path(tempfile.gettempdir(), f"classicnets-{user or 0}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    is_open = found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) or not stat.S_ISDIR(found.st_mode)
    if user is not None and (found.st_uid != user or is_open):
        raise PermissionError(f"Another user could change {folder}. Remove it, or set TMPDIR.")
    return folder
