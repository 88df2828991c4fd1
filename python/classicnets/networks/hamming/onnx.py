"""Why there is no ONNX graph of a Hamming network."""

from typing import Any, NoReturn


def export(*_: Any) -> NoReturn:
    raise ValueError(
        "A Hamming network cannot be exported: it reads strings and packed bits, and ONNX has "
        "no operator that counts bits. Use classicnets.save."
    )
