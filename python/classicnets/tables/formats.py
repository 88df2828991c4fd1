"""The format that a file's name stands for, and those that are recognised only to be refused."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

STANDARD_STREAM = "-"

_KINDS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".arrows": "arrow",
    ".ipc": "arrow",
    ".npy": "npy",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".xls": "excel",
}
_CONVERT = "which classicnets does not read. Convert it to CSV."
# How each starts, once blank lines and comments are gone.
_OTHER_FORMATS = {
    r"PAR1[\x00-\x1f]": "a Parquet file. Give it uncompressed, under a name that ends in .parquet.",
    r"ARROW1\x00|\xff{4}": "an Arrow file. Give it uncompressed, under a name that ends in .arrow.",
    r"\x93NUMPY": "a NumPy array. Give it uncompressed, under a name that ends in .npy.",
    r"PK\x03\x04": "a zip archive or a workbook. Unpack it, or give it a name that ends in .xlsx.",
    r"\xd0\xcf\x11\xe0": "an old workbook. Give it a name that ends in .xls.",
    r"(?i:@relation)\s": f"an ARFF file, {_CONVERT}",
    r"([-+\d.,eE]+( qid:\d+)?( +[1-9]\d*:-?[\d.]+([eE][-+]?\d+)?){2,} *\n)": (
        f"a libsvm file, {_CONVERT}"
    ),
    r"@.*\n[A-Za-z.]+\n\+": f"a FASTQ file, {_CONVERT}",
    r">.*\n[A-Za-z*-]+\n": f"a FASTA file, {_CONVERT}",
    r'\s*(\[\s*)?\{\s*"[^"]*"\s*:': f"a JSON file, {_CONVERT}",
}


class Format(NamedTuple):
    """`kind` is None for an ending that says nothing."""

    kind: str | None
    compressed: bool


def format_of(path: str) -> Format:
    name = PurePath(path).name.lower()
    suffix = PurePath(name.removesuffix(".gz")).suffix
    found = Format(_KINDS.get(suffix) if suffix else "csv", name.endswith(".gz"))
    if found.compressed and found.kind not in ("csv", "tsv", None):
        raise ValueError(f"{path}: only CSV and TSV files can be gzipped.")
    return found


def refuse_other_formats(first_lines: Sequence[str], source: str) -> None:
    """Read as delimited text, such a file would end in a misleading error."""
    lines = [line for line in first_lines if line.strip() and not line.startswith(("%", "#"))]
    start = "".join(lines[:3])
    for form, what in _OTHER_FORMATS.items():
        if re.match(form, start):
            raise ValueError(f"{source} is {what}")
