"""Run the benchmarks and print their table: `python benches/run.py [SUITE ...]`.

<<<<<<< Updated upstream
A suite is a module `bench_<name>.py` here whose `rows()` yields `harness.Row`s, or
`quality`, which prints a table of its own.
=======
A suite is a module `bench_<name>.py` here whose `rows()` yields `harness.Row`s. The last one,
`quality`, prints a table of its own.
>>>>>>> Stashed changes
"""

import multiprocessing
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from harness import HEADER, table_line

import classicnets
from classicnets import _core


def run_suite(suite: str, peak: float) -> None:
    if suite == "quality":
        print()
        import_module(suite).main([])
        return
    for row in import_module(f"bench_{suite}").rows():
        print(table_line(row.cells(peak)), flush=True)


def run_quality() -> None:
    print()
    import_module("quality").main([])


def apart(suite: str, target: Callable[..., None], *arguments: Any) -> None:
    """A process each: a Dask cluster, for one, leaves OMP_NUM_THREADS=1 in its parent."""
    process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(f"The {suite} suite failed.")


def main(chosen: list[str]) -> None:
<<<<<<< Updated upstream
    suites = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
    suites.append("quality")
=======
    timed = sorted(path.stem[len("bench_") :] for path in Path(__file__).parent.glob("bench_*.py"))
    suites = [*timed, "quality"]
>>>>>>> Stashed changes
    if unknown := set(chosen) - set(suites):
        sys.exit(f"No suite is called {', '.join(unknown)}. Choose from: {', '.join(suites)}.")
    config = classicnets.show_config()
    peak = max(_core.peak_flops((None, None)) for _ in range(20))
    print(f"{config['simd']}, {config['threads']} threads, peak {peak / 1e9:.0f} GFLOP/s\n")
    if races := [suite for suite in chosen or suites if suite in timed]:
        print(table_line(HEADER), table_line(["---"] * len(HEADER)), sep="\n", flush=True)
    for suite in races:
        apart(suite, run_suite, suite, peak)
    if "quality" in (chosen or suites):
        apart("quality", run_quality)


if __name__ == "__main__":
    main(sys.argv[1:])
