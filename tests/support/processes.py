"""Running code in an interpreter of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or getrusage")


def python(code, **environment):
    inherited = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    support = str(Path(__file__).parent)
    code = f"import sys; sys.path.insert(0, {support!r})\n{code}"
    done = subprocess.run(
        [sys.executable, "-c", code], env=inherited | environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout
