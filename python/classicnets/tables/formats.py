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
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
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
_COMPRESSIONS = (".gz", ".zst", ".bz2", ".xz")
TEXT_KINDS = ("csv", "tsv", "jsonl", None)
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
    # An array, an indented object, or pandas' table by columns.
    r'\s*(\[\s*\{|\{\n)\s*"[^"]*"\s*:|\{"[^"]*":\s*\{"\d+":.*\n\Z': (
        "one JSON document. Convert it to JSON Lines, with an object on each line."
    ),
}


class Format(NamedTuple):
    """`kind` is None for an ending that says nothing."""

    kind: str | None
    # The last ending, without its point, if it stands for one.
    compression: str | None


def format_of(path: str) -> Format:
    name = PurePath(PurePath(path).name.lower())
    compression = name.suffix[1:] if name.suffix in _COMPRESSIONS else None
    suffix = PurePath(name.stem).suffix if compression else name.suffix
    kind = _KINDS.get(suffix) if suffix else "csv"
    if compression and kind not in TEXT_KINDS:
        raise ValueError(f"{path}: only CSV, TSV and JSON Lines files can be compressed.")
    return Format(kind, compression)


def refuse_other_formats(first_lines: Sequence[str], source: str) -> None:
    """Read as delimited text, such a file would end in a misleading error."""
    lines = [line for line in first_lines if line.strip() and not line.startswith(("%", "#"))]
    start = "".join(lines[:3])
    for form, what in _OTHER_FORMATS.items():
        if re.match(form, start):
            raise ValueError(f"{source} is {what}")
